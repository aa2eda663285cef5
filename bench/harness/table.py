"""The results as a Markdown table."""

from collections.abc import Sequence

from .measure import Figures
from .results import Result
from .rows import Row
from .servers import BARE, IDEM

HEADINGS = (
    "store",
    "load, connections",
    "best peer",
    "peer req/s",
    "idem req/s",
    "bare req/s",
    "ratio",
    "target",
    "met",
    "peer p99 ms",
    "idem p99 ms",
    "peer DB CPU µs",
    "idem DB CPU µs",
)
TEXT_COLUMNS = 3
BLANK = "–"


def render(results: Sequence[Result]) -> str:
    lines = [HEADINGS, *map(_cells, results)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = tuple(
        "-" * width if index < TEXT_COLUMNS else "-" * (width - 1) + ":"
        for index, width in enumerate(widths)
    )
    lines.insert(1, rule)
    return "\n".join(_line(cells, widths) for cells in lines)


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (
        cell.ljust(width) if index < TEXT_COLUMNS else cell.rjust(width)
        for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
    )
    return f"| {' | '.join(padded)} |"


def _cells(result: Result) -> tuple[str, ...]:
    best = result.best_peer
    peer = result.medians[best] if best else None
    idem, bare = result.medians.get(IDEM), result.medians.get(BARE)
    return (
        result.row.store.value,
        result.row.load,
        best.name if best else BLANK,
        *(f"{figures.per_second:,.0f}" if figures else BLANK for figures in (peer, idem, bare)),
        BLANK if result.ratio is None else f"{result.ratio:.2f}×",
        _target(result.row),
        {True: "yes", False: "no", None: BLANK}[result.meets_target],
        *(f"{figures.p99_millis:.2f}" if figures else BLANK for figures in (peer, idem)),
        *map(_database_cpu, (peer, idem)),
    )


def _target(row: Row) -> str:
    if row.target is None:
        return BLANK
    return f"{row.target:g}×" + (f", p99 {row.p99_target:g}×" if row.p99_target else "")


def _database_cpu(figures: Figures | None) -> str:
    if figures is None or figures.database_micros is None:
        return BLANK
    return f"{figures.database_micros:.1f}"
