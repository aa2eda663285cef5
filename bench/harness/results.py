"""From many runs to one comparison per row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from .measure import Figures
from .rows import Row
from .servers import IDEM, PEERS, WHOLES, Server


@dataclass(frozen=True)
class Result:
    row: Row
    medians: Mapping[Server, Figures]

    @property
    def best_peer(self) -> Server | None:
        peers = [peer for peer in PEERS if peer in self.medians]
        return max(peers, key=lambda peer: self.medians[peer].per_second, default=None)

    def lead(self, server: Server) -> float | None:
        """The server's throughput over the best peer's."""
        return self._over(server, self.best_peer)

    @property
    def share(self) -> float | None:
        """idem's throughput as a share of the row's whole."""
        return self._over(IDEM, WHOLES[self.row.whole]) if self.row.whole else None

    def _over(self, server: Server, other: Server | None) -> float | None:
        if other is None or server not in self.medians or other not in self.medians:
            return None
        return self.medians[server].per_second / self.medians[other].per_second


def summarise(row: Row, runs: Mapping[Server, Sequence[Figures]]) -> Result:
    return Result(row, {server: _medians(figures) for server, figures in runs.items()})


def _medians(runs: Sequence[Figures]) -> Figures:
    database = [run.database_micros for run in runs if run.database_micros is not None]
    return Figures(
        per_second=median(run.per_second for run in runs),
        p99_millis=median(run.p99_millis for run in runs),
        database_micros=median(database) if database else None,
    )
