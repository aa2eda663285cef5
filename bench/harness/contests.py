"""The rows for Redis and for the proxy. Each rival has a store of its own for all its rounds."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from statistics import median

from . import client, load, redis
from .errors import blaming
from .measure import WARM_UP_SECONDS, check_remembered, check_runs, keys_sent, seed
from .options import Options
from .rivals import IDEM_PROXY, IDEMPOTENT_PROXY, NGINX, ON_REDIS, Rival
from .rounds import interleave, markdown, ratio
from .rows import CONTESTS, Contest, Keys
from .servers import IDEM

Plan = Mapping[Contest, Sequence[Rival]]

BLANK = "–"


class _Entrant:
    """A rival that is running and warm."""

    def __init__(self, rival: Rival, row: Contest, options: Options, cleanup: ExitStack) -> None:
        self._rival, self._row, self._seconds = rival, row, options.seconds
        self._redis = None
        if row.synced is not None:
            self._redis = cleanup.enter_context(redis.server(options.directory, synced=row.synced))
        self._running = rival.start(cleanup, self._redis)
        self._empty_bytes = self._redis.used_bytes() if self._redis else 0
        self._seeded = seed(self._running.address) if row.keys is Keys.REPLAYED else []
        self._loads: list[load.Traffic] = []
        self._send(WARM_UP_SECONDS)

    def rate(self) -> float:
        traffic = self._send(self._seconds)
        return traffic.answered / traffic.seconds

    def check(self) -> None:
        handler = [self._running.handler]
        keys, unanswered = keys_sent(self._seeded, self._loads, self._row.connections)
        check_runs(handler, keys=keys, unanswered=unanswered)
        if self._rival.remembers and self._row.keys is not Keys.NONE:
            repeated = self._seeded[:8] or self._loads[-1].early_keys
            check_remembered([self._running.address], repeated, handler, self._running.api)

    def record_bytes(self) -> float:
        assert self._redis is not None
        grown = self._redis.used_bytes() - self._empty_bytes
        return grown / client.handler_runs(self._running.handler)

    def _send(self, seconds: int) -> load.Traffic:
        row, running = self._row, self._running
        with blaming(self._rival.name, row.name):
            traffic = load.send(
                [running.address],
                row.connections,
                seconds,
                self._seeded,
                api=running.api,
                keyed=row.keys is not Keys.NONE,
            )
        self._loads.append(traffic)
        return traffic


def plan(options: Options) -> Plan:
    return {
        row: rivals
        for row in filter(options.wants_row, CONTESTS)
        if (rivals := [rival for rival in _rivals(row) if options.wants_server(rival.name)])
    }


def run(chosen: Plan, options: Options) -> str:
    """Gives the table."""
    lines, sizes = [], []
    for row, rivals in chosen.items():
        with ExitStack() as cleanup:
            entrants = {rival.name: _Entrant(rival, row, options, cleanup) for rival in rivals}
            turns = {f"{row.name}: {name}": it.rate for name, it in entrants.items()}
            rates = dict(zip(entrants, interleave(turns, options.rounds).values(), strict=True))
            for name, entrant in entrants.items():
                with blaming(name, row.name):
                    entrant.check()
                if row.is_sized:
                    sizes.append([name, f"{entrant.record_bytes():,.0f}"])
        lines.append(_cells(row, rates))
    header = ["row", "best peer", "peer req/s", "idem req/s", "ratio", "target", "met"]
    tables = [markdown(header, lines)]
    if sizes:
        tables.append(markdown(["server", "bytes of Redis's memory a record"], sizes))
    return "\n\n".join(tables)


def _rivals(row: Contest) -> Sequence[Rival]:
    if not row.is_proxied:
        return ON_REDIS
    return (IDEM_PROXY, NGINX if row.synced is None else IDEMPOTENT_PROXY)


def _cells(row: Contest, rates: Mapping[str, list[float]]) -> list[str]:
    peers = [name for name in rates if name != IDEM.name]
    best = max(peers, key=lambda name: median(rates[name]), default=BLANK)
    ours, theirs = rates.get(IDEM.name), rates.get(best)
    lead = met = BLANK
    if ours and theirs:
        lead = ratio(ours, theirs)
        leads = (one / other for one, other in zip(ours, theirs, strict=True))
        met = "yes" if median(leads) >= row.target else "no"
    figures = (f"{median(each):,.0f}" if each else BLANK for each in (theirs, ours))
    return [row.name, best, *figures, lead, f"{row.target:g}×", met]
