"""The results as an SVG bar chart."""

from collections.abc import Sequence
from html import escape

from .results import Result
from .servers import IDEM

WIDTH, MARGIN, TOP, ROW_HEIGHT, BAR_HEIGHT = 840, 20, 72, 30, 18
BARS_LEFT, BARS_WIDTH = 350, 320
# The chart brings its own background, as a page's theme need not be the system's.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 }
.ratio { font-weight: 600 }
.note { fill: #59636e }
.paper { fill: #ffffff }
.ahead { fill: #2f7ed8 }
.behind { fill: #d9822b }
.parity { stroke: #1f2328; stroke-dasharray: 3 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .note { fill: #9ba5b0 }
  .paper { fill: #0d1117 }
  .parity { stroke: #e6edf3 }
}
"""
TITLE = "idem's requests per second, as a multiple of the fastest peer's"


def render(results: Sequence[Result]) -> str:
    bars = [
        (result.row.name, lead, result.best_peer.name)
        for result in results
        if (lead := result.lead(IDEM)) is not None and result.best_peer is not None
    ]
    scale = BARS_WIDTH / max(1.0, *(ratio for _, ratio, _ in bars))
    bottom, parity = TOP + ROW_HEIGHT * len(bars), BARS_LEFT + scale
    height = bottom + MARGIN + 10
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" role="img">'
        ),
        f"<title>{TITLE}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{WIDTH}" height="{height}" rx="6"/>',
        f'<text class="title" x="{MARGIN}" y="32">{TITLE}</text>',
        f'<text class="note" x="{MARGIN}" y="52">Store, load and number of connections</text>',
    ]
    for index, (name, ratio, peer) in enumerate(bars):
        top, length = TOP + ROW_HEIGHT * index, ratio * scale
        baseline, label = top + BAR_HEIGHT - 4, max(BARS_LEFT + length, parity) + 8
        parts += [
            f'<text x="{MARGIN}" y="{baseline}">{escape(name)}</text>',
            (
                f'<rect class="{"ahead" if ratio >= 1 else "behind"}" x="{BARS_LEFT}" y="{top}" '
                f'width="{length:.1f}" height="{BAR_HEIGHT}" rx="2"/>'
            ),
            f'<text class="ratio" x="{label:.1f}" y="{baseline}">{ratio:.2f}×</text>',
            f'<text class="note" x="{label + 56:.1f}" y="{baseline}">vs {escape(peer)}</text>',
        ]
    parts += [
        f'<path class="parity" d="M{parity:.1f} {TOP - 6}V{bottom - 4}"/>',
        f'<text class="note" x="{parity:.1f}" y="{bottom + 12}" text-anchor="middle">1×</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
