"""Runs rivals in turns, and compares them round by round."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

from .processes import output_of
from .rows import Store
from .servers import Program
from .stores import Stores


def interleave(rivals: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    names = list(rivals)
    figures: dict[str, list[float]] = {name: [] for name in names}
    for round_number in range(rounds):
        # Taking turns at going first spreads any drift of the machine over all of them.
        first = round_number % len(names)
        for name in names[first:] + names[:first]:
            figures[name].append(rivals[name]())
            print(f"{name:<42} {figures[name][-1]:>12,.2f}", file=sys.stderr)
    return figures


def on_postgres(stores: Stores, program: Program, *arguments: object) -> Callable[[], float]:
    """A rival that is given a new database for each run, and prints its own figure."""

    def once() -> float:
        with stores.empty(Store.POSTGRES) as store:
            return float(output_of([program.path, store.url, *map(str, arguments)]))

    return once


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(markdown(header, rows), end="\n\n", flush=True)
