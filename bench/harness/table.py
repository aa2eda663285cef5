"""The results as a Markdown table."""

from collections.abc import Sequence

from .measure import Figures
from .results import Result
from .servers import DEMO, IDEM

TEXT_COLUMNS = 3
BLANK = "–"
ROW_HEADINGS = ("store", "load, connections", "best peer")


def render(results: Sequence[Result]) -> str:
    rates = ("peer req/s", "idem req/s", "ratio", "target", "met")
    demo = ("demo req/s", "of idem's", "ratio", "target", "met")
    costs = ("peer p99 ms", "idem p99 ms", "peer DB CPU µs", "idem DB CPU µs")
    tables = (
        _table(rates, [_rates(result) for result in results]),
        "The same loads through the demo's sandbox, with its nested routers and its authentication:",
        _table(demo, [_demo(result) for result in results if DEMO in result.medians]),
        "Latency, and the database's CPU time for each request:",
        _table(costs, [_costs(result) for result in results]),
    )
    return "\n\n".join(tables)


def _table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [ROW_HEADINGS + headings, *rows]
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


def _row(result: Result) -> tuple[str, ...]:
    return (
        result.row.store.value,
        result.row.load,
        result.best_peer.name if result.best_peer else BLANK,
    )


def _peer_and_idem(result: Result) -> tuple[Figures | None, Figures | None]:
    return result.medians[result.best_peer] if result.best_peer else None, result.medians.get(IDEM)


def _rates(result: Result) -> tuple[str, ...]:
    row, share, lead = result.row, result.share, result.lead(IDEM)
    rates = (*_row(result), *map(_rate, _peer_and_idem(result)))
    if not (row.whole and share):
        return (*rates, _times(lead), *_verdict(lead, row.target, "×"))
    of_whole = f" of {row.whole.value}"
    ratios = [_times(lead)] if lead else []
    ratios.append(f"{share:.2f}{of_whole}")
    return (*rates, ", ".join(ratios), *_verdict(share, row.target, of_whole))


def _demo(result: Result) -> tuple[str, ...]:
    demo, idem, lead = result.medians[DEMO], result.medians.get(IDEM), result.lead(DEMO)
    share = f"{demo.per_second / idem.per_second:.2f}" if idem else BLANK
    verdict = _verdict(lead, result.row.demo_target, "×")
    return (*_row(result), _rate(demo), share, _times(lead), *verdict)


def _costs(result: Result) -> tuple[str, ...]:
    both = _peer_and_idem(result)
    tails = (f"{figures.p99_millis:.2f}" if figures else BLANK for figures in both)
    return (*_row(result), *tails, *map(_database_cpu, both))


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
