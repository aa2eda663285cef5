"""The generated parts of the benchmarks page."""

from pathlib import Path

from .errors import BenchError

START, END = "<!-- results -->", "<!-- /results -->"


def around_results(page: Path) -> tuple[str, str]:
    """The page's text before and after its results, markers included."""
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    before, _, rest = text.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError(f"{page} needs the markers {START} and {END}, in that order")
    return before + START, END + after


def replace_results(page: Path, results: str) -> None:
    before, after = around_results(page)
    page.write_text(f"{before}\n\n{results}\n\n{after}", encoding="utf-8")
