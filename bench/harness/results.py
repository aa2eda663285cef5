"""From many runs to one comparison per row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from .measure import Figures
from .rows import Row
from .servers import IDEM, PEERS, Server


@dataclass(frozen=True)
class Result:
    row: Row
    medians: Mapping[Server, Figures]

    @property
    def best_peer(self) -> Server | None:
        peers = [peer for peer in PEERS if peer in self.medians]
        return max(peers, key=lambda peer: self.medians[peer].per_second, default=None)

    @property
    def ratio(self) -> float | None:
        """idem's throughput over the best peer's."""
        pair = self._idem_and_best_peer()
        return pair[0].per_second / pair[1].per_second if pair else None

    @property
    def meets_target(self) -> bool | None:
        pair, row = self._idem_and_best_peer(), self.row
        if pair is None or row.target is None:
            return None
        idem, peer = pair
        steady = row.p99_target is None or idem.p99_millis <= peer.p99_millis * row.p99_target
        return steady and idem.per_second >= peer.per_second * row.target

    def _idem_and_best_peer(self) -> tuple[Figures, Figures] | None:
        peer = self.best_peer
        return (self.medians[IDEM], self.medians[peer]) if peer and IDEM in self.medians else None


def summarise(row: Row, runs: Mapping[Server, Sequence[Figures]]) -> Result:
    return Result(row, {server: _medians(figures) for server, figures in runs.items()})


def _medians(runs: Sequence[Figures]) -> Figures:
    database = [run.database_micros for run in runs if run.database_micros is not None]
    return Figures(
        per_second=median(run.per_second for run in runs),
        p99_millis=median(run.p99_millis for run in runs),
        database_micros=median(database) if database else None,
    )
