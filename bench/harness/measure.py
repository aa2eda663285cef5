"""Runs of one server, with the checks that make their figures count."""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import client, load
from .client import PAYMENTS, Api
from .errors import BenchError, blaming
from .processes import cpu_seconds, listening
from .rows import Keys, Row
from .servers import BARE, ONE_SERVER, Server
from .stores import FreshStore, Stores

WARM_UP_SECONDS = 1
# Enough that two connections seldom replay one key at once.
REPLAYED_KEYS = 5000
SEEDING_CONNECTIONS = 4


@dataclass(frozen=True)
class Figures:
    per_second: float
    p99_millis: float
    database_micros: float | None
    """The CPU time that Postgres spent per request."""


@contextmanager
def warmed(
    row: Row, server: Server, stores: Stores, seconds: int
) -> Iterator[Callable[[], Figures]]:
    """Starts the server on an empty store, yields what times a run, and checks them all at the end."""
    api, processes = server.api, 1 if server is ONE_SERVER else row.processes
    loads: list[load.Traffic] = []

    def send(seconds: int) -> load.Traffic:
        with blaming(server.name, row.name):
            loads.append(load.send(addresses, row.connections, seconds, seeded, api=api))
        return loads[-1]

    def run() -> Figures:
        cpu_before = _database_cpu(store)
        timed = send(seconds)
        cpu = _database_cpu(store) - cpu_before
        return Figures(
            per_second=timed.answered / timed.seconds,
            p99_millis=timed.p99_millis,
            database_micros=cpu * 1e6 / timed.answered if store.database_pid else None,
        )

    with ExitStack() as running:
        with blaming(server.name, row.name):
            store = running.enter_context(stores.fresh(row, server))
            folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="idem-bench-")))
            command = server.command(server.program.path, row, store.url, folder)
            addresses = [running.enter_context(listening(command)) for _ in range(processes)]
            seeded = seed(addresses[0], api) if row.keys is Keys.REPLAYED else []
        send(WARM_UP_SECONDS)
        yield run
        with blaming(server.name, row.name):
            keys, unanswered = keys_sent(seeded, loads, row.connections)
            check_runs(addresses, keys=keys, unanswered=unanswered, api=api)
            if server is not BARE:
                check_remembered(addresses, seeded[:8] or loads[-1].early_keys, addresses, api)
            if store.payments:
                _check_count("inserted {} rows", store.payments(), keys, unanswered)


def measure(row: Row, server: Server, stores: Stores, seconds: int) -> Figures:
    with warmed(row, server, stores, seconds) as run:
        return run()


def keys_sent(
    seeded: Sequence[str], loads: Sequence[load.Traffic], connections: int
) -> tuple[int, int]:
    """How many different keys were answered, and how many more may have been sent."""
    if seeded:
        return len(seeded), 0
    # Each time wrk stops, it abandons up to one request per connection.
    return sum(traffic.answered for traffic in loads), len(loads) * connections


def seed(address: str, api: Api = PAYMENTS) -> list[str]:
    keys = [str(uuid.uuid4()) for _ in range(REPLAYED_KEYS)]
    shares = [keys[start::SEEDING_CONNECTIONS] for start in range(SEEDING_CONNECTIONS)]
    with ThreadPoolExecutor(SEEDING_CONNECTIONS) as pool:
        list(pool.map(lambda share: client.pay(address, share, api), shares))
    return keys


def _database_cpu(store: FreshStore) -> float:
    return cpu_seconds(store.database_pid) if store.database_pid else 0.0


def check_runs(
    addresses: Sequence[str], *, keys: int, unanswered: int, api: Api = PAYMENTS
) -> None:
    runs = sum(client.handler_runs(address, api) for address in addresses)
    _check_count("ran {} times", runs, keys, unanswered)


def _check_count(deed: str, count: int, keys: int, unanswered: int) -> None:
    if not keys <= count <= keys + unanswered:
        raise BenchError(
            f"the handler {deed.format(count)} for {keys} answered keys "
            f"and at most {unanswered} unanswered ones"
        )


def check_remembered(
    addresses: Sequence[str], keys: Sequence[str], handlers: Sequence[str], api: Api = PAYMENTS
) -> None:
    """Counting cannot tell a layer that stores nothing, since each new key is sent only once."""
    if not keys:
        raise BenchError("too few requests were sent to repeat any")
    newest_run = max(client.handler_runs(handler, api) for handler in handlers)
    first, *others = (client.pay(address, keys, api) for address in addresses)
    if max(first) > newest_run or any(answers != first for answers in others):
        raise BenchError("a key that was sent again ran the handler again")
