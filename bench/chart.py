"""The ratios to the floor as an SVG bar chart."""

from collections.abc import Iterator
from html import escape
from math import ceil

from bench import results
from bench.results import Figure, Results, Series, spread

_COLOURS = {results.LIMIT: "#b8bec6", results.PODMUSTER: "#0072b2", results.KUEUE: "#e69f00"}
_WIDTH, _LEFT, _RIGHT, _TOP = 720, 96, 60, 64
_BAR, _HEADING, _GAP = 18, 22, 14


def chart(run: Results) -> str | None:
    """None if no case with a floor was run."""
    cases = [
        (figure, {name: run.of(figure)[name] for name in _COLOURS if name in run.of(figure)})
        for figure in results.COMPARED
        if figure.relative and run.of(figure)
    ]
    if not cases:
        return None
    longest = ceil(max(max(*each.ratios, figure.target or 1) for figure, bars in cases for each in bars.values()))
    scale = (_WIDTH - _LEFT - _RIGHT) / longest
    shapes = [
        _text(12, 24, "Time as a multiple of the floor: shorter is better", 'font-size="16" font-weight="bold"'),
        _text(12, 44, "Bars are medians, whiskers the range over rounds. White line: the floor. Red line: the target."),
    ]
    top = _TOP
    for figure, bars in cases:
        shapes += _case(figure, bars, top, scale)
        top += _HEADING + _BAR * len(bars) + _GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{top}" viewBox="0 0 {_WIDTH} {top}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328" role="img">\n'
        "<title>Time as a multiple of the floor</title>\n"
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _case(figure: Figure, bars: dict[str, Series], top: int, scale: float) -> Iterator[str]:
    yield _text(12, top + 14, figure.label, 'font-weight="bold"')
    for row, (name, series) in enumerate(bars.items()):
        y, ratio = top + _HEADING + row * _BAR, spread(series.ratios)
        width, target = ratio.median * scale, figure.target if name == results.PODMUSTER else None
        yield _text(_LEFT - 8, y + 12, name, 'text-anchor="end"')
        yield f'<rect x="{_LEFT}" y="{y}" width="{width:.1f}" height="{_BAR - 2}" fill="{_COLOURS[name]}"/>'
        yield f'<path d="M{_LEFT + scale:.1f} {y}v{_BAR - 2}" stroke="white"/>'
        yield f'<path d="M{_LEFT + ratio.least * scale:.1f} {y + 8}H{_LEFT + ratio.most * scale:.1f}" stroke="black"/>'
        if target:
            yield f'<path d="M{_LEFT + target * scale:.1f} {y - 1}v{_BAR + 2}" stroke="#d1242f" stroke-width="2"/>'
        yield _text(_LEFT + max(ratio.most, target or 0) * scale + 6, y + 12, f"{ratio.median:.1f}x")


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
