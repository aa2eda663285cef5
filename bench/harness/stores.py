"""An empty store for every run."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from . import postgres, redis
from .processes import LOOPBACK, listening
from .rows import Keys, Row, Setup, Store
from .servers import BARE, DELAY_PROXY, IDEM, Server

DELAY_MICROS = 1000
PAYMENTS_TABLE = """CREATE TABLE payments (
    id bigserial PRIMARY KEY, amount bigint NOT NULL, currency text NOT NULL, customer text NOT NULL
)"""


@dataclass(frozen=True)
class FreshStore:
    url: str
    database_pid: int | None = None
    disk_bytes: Callable[[], int] = lambda: 0
    payments: Callable[[], int] | None = None
    """Counts the rows that the handler has inserted, if it inserts any."""


class Stores:
    """Keeps its files under `parent`. Postgres starts on first use and stops with `cleanup`."""

    def __init__(self, parent: Path, cleanup: ExitStack) -> None:
        self._parent = parent
        self._cleanup = cleanup

    @contextmanager
    def fresh(self, row: Row, server: Server) -> Iterator[FreshStore]:
        if server is BARE:
            yield FreshStore("none")
        elif row.store is Store.MEMORY:
            yield FreshStore("memory:")
        elif row.store is Store.SQLITE:
            with tempfile.TemporaryDirectory(prefix="idem-bench-", dir=self._parent) as directory:
                folder = Path(directory)
                yield FreshStore(
                    f"sqlite:{folder}/bench.db",
                    disk_bytes=lambda: sum(file.stat().st_size for file in folder.iterdir()),
                )
        elif row.store is Store.REDIS:
            with redis.server(self._parent, synced=True) as started:
                yield FreshStore(started.url_for_idem)
        else:
            with self._postgres(row) as store:
                yield store

    def empty(self, store: Store) -> AbstractContextManager[FreshStore]:
        """For a benchmark that is not a row of the main table."""
        return self.fresh(Row(store, Keys.NEW, 64), IDEM)

    @contextmanager
    def _postgres(self, row: Row) -> Iterator[FreshStore]:
        commit_delay = DELAY_MICROS if row.setup is Setup.COMMIT_DELAY else 0
        with (
            self._cluster.database(commit_delay_micros=commit_delay) as database,
            self._way_to_postgres(row.setup) as address,
        ):
            store = FreshStore(database.url(address), self._cluster.pid, database.size)
            if row.in_transaction:
                database.execute(PAYMENTS_TABLE)
                count = "SELECT count(*) FROM payments"
                store = replace(store, payments=lambda: int(database.execute(count)))
            yield store

    @cached_property
    def _cluster(self) -> postgres.Cluster:
        return self._cleanup.enter_context(postgres.cluster(self._parent))

    def _way_to_postgres(self, setup: Setup) -> AbstractContextManager[str]:
        direct = f"{LOOPBACK}:{self._cluster.port}"
        if setup is Setup.NETWORK_DELAY:
            return listening([DELAY_PROXY.path, direct, str(DELAY_MICROS)])
        if setup is Setup.PGBOUNCER:
            return postgres.pgbouncer(self._cluster)
        return nullcontext(direct)
