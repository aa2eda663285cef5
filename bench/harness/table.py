"""The results as a Markdown table."""

from collections.abc import Sequence

from .measure import Figures
from .results import Result
from .servers import DEMO, IDEM

HEADINGS = (
    "store",
    "load, connections",
    "best peer",
    "peer req/s",
    "idem req/s",
    "ratio",
    "share",
    "target",
    "met",
    "demo req/s",
    "demo ratio",
    "demo target",
    "demo met",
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
    row, best, share = result.row, result.best_peer, result.share
    peer, idem = result.medians[best] if best else None, result.medians.get(IDEM)
    lead, demo_lead = result.lead(IDEM), result.lead(DEMO)
    return (
        row.store.value,
        row.load,
        best.name if best else BLANK,
        *map(_rate, (peer, idem)),
        _times(lead),
        f"{share:.2f} of {row.whole.value}" if share and row.whole else BLANK,
        *(_verdict(share, row.target, "") if row.whole else _verdict(lead, row.target, "×")),
        _rate(result.medians.get(DEMO)),
        _times(demo_lead),
        *_verdict(demo_lead, row.demo_target, "×"),
        *(f"{figures.p99_millis:.2f}" if figures else BLANK for figures in (peer, idem)),
        *map(_database_cpu, (peer, idem)),
    )


def _rate(figures: Figures | None) -> str:
    return f"{figures.per_second:,.0f}" if figures else BLANK


def _times(lead: float | None) -> str:
    return f"{lead:.2f}×" if lead else BLANK


def _verdict(figure: float | None, target: float | None, unit: str) -> tuple[str, str]:
    if target is None:
        return BLANK, BLANK
    return f"{target:g}{unit}", BLANK if figure is None else "yes" if figure >= target else "no"


def _database_cpu(figures: Figures | None) -> str:
    if figures is None or figures.database_micros is None:
        return BLANK
    return f"{figures.database_micros:.1f}"
