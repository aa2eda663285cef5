"""The generated parts of the benchmarks page."""

from .errors import BenchError
from .rows import Table
from .servers import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"


def around(table: Table) -> tuple[str, str]:
    """The page's text before and after the table, markers included."""
    start, end = f"<!-- {table.value} -->", f"<!-- /{table.value} -->"
    text = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
    before, _, rest = text.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchError(f"{PAGE} needs the markers {start} and {end}, in that order")
    return before + start, end + after


def replace(table: Table, text: str) -> None:
    before, after = around(table)
    PAGE.write_text(f"{before}\n\n{text}\n\n{after}", encoding="utf-8")
