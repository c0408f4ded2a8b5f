"""Occupancy over time as an SVG picture: for each replay, who uses the cluster and how many jobs wait."""

import math
from collections import Counter
from html import escape

from podmuster.simulate import wording
from podmuster.simulate.replay import Attempt
from podmuster.simulate.summary import Outcome, Period, common_period, occupancy, waiting
from podmuster.text import duration, printable

_WIDTH, _LEFT, _PLOT_WIDTH = 960, 110, 820
_SLICES = 205
# Okabe and Ito's palette, which colour-blind readers can tell apart. The last colour is for all further tenants.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#999999")
_WAITING_COLOUR = "#d55e00"
_TICKS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 2 * 86400)


def render(name: str, outcomes: list[Outcome]) -> str:
    period = common_period(outcomes, _SLICES)
    queues = [waiting(outcome.attempts, period) for outcome in outcomes]
    longest = max(math.ceil(round(max(map(max, queues)), 6)), 1)
    tenants = _largest_tenants(outcomes[0].attempts)
    page = _Page(period)
    page.heading(f"Occupancy of {name}", size=17)
    if len(tenants) > 1:
        page.legend(tenants)
    for outcome, queue in zip(outcomes, queues, strict=True):
        summary = outcome.summary
        page.heading(outcome.label, size=14)
        page.note(
            f"{wording.cluster(outcome.scenario)}. Mean wait {duration(summary.mean_wait)}, "
            f"longest {duration(summary.max_wait)}. CPU utilization {summary.utilization:.1%}."
        )
        layers: list[list[Attempt]] = [[] for _ in _COLOURS]
        for attempt in outcome.attempts:
            layers[tenants.index(attempt.job.tenant) if attempt.job.tenant in tenants else -1].append(attempt)
        for resource in wording.pictured_resources(outcome.scenario):
            levels = [occupancy(layer, outcome.scenario, resource, period) for layer in layers]
            page.chart(
                f"{wording.RESOURCE_NAMES[resource]} in use", "100%", 100, dict(zip(_COLOURS, levels, strict=True))
            )
        page.chart("Jobs waiting", f"{longest:,}", 50, {_WAITING_COLOUR: [count / longest for count in queue]})
        page.time_axis()
    return page.finish(f"Occupancy of {name}")


def _largest_tenants(attempts: list[Attempt]) -> list[str]:
    """One for each colour, by work done. Where there are too many, the last entry stands for all the rest."""
    work: Counter[str] = Counter()
    for attempt in attempts:
        work[attempt.job.tenant] += round(attempt.job.pods * attempt.job.cpu * (attempt.end - attempt.start))
    names = [tenant for tenant, _ in work.most_common()]
    named = len(_COLOURS) - 1
    return names if len(names) <= len(_COLOURS) else [*names[:named], f"{len(names) - named:,} others"]


class _Page:
    """Draws from the top down."""

    def __init__(self, period: Period) -> None:
        self._parts: list[str] = []
        self._y = 4
        step = next((tick for tick in _TICKS if period.length / tick <= 10), None)
        step = step or 5 * 86400 * math.ceil(period.length / (50 * 86400))
        self._ticks = {
            time: _LEFT + time / period.length * _PLOT_WIDTH for time in range(0, int(period.length) + 1, step)
        }

    def heading(self, text: str, size: int) -> None:
        self._y += 2 * size
        self._text(_LEFT, self._y, _cut(text, 80), f'font-size="{size}" font-weight="bold"')

    def note(self, text: str) -> None:
        self._y += 18
        self._text(_LEFT, self._y, text, 'fill="#555"')

    def legend(self, tenants: list[str]) -> None:
        self._y += 22
        for position, (tenant, colour) in enumerate(zip(tenants, _COLOURS, strict=False)):
            x = _LEFT + position * _PLOT_WIDTH // len(_COLOURS)
            self._parts.append(f'<rect x="{x}" y="{self._y - 10}" width="11" height="11" fill="{colour}"/>')
            self._text(x + 16, self._y, _cut(tenant, 16))

    def chart(self, title: str, top_label: str, height: int, layers: dict[str, list[float]]) -> None:
        """Stack the layers, whose levels add up to at most 1."""
        top = self._y + 14
        self._y = bottom = top + height
        self._parts.append(f'<rect x="{_LEFT}" y="{top}" width="{_PLOT_WIDTH}" height="{height}" fill="#f1f1f1"/>')
        self._parts += [f'<path d="M{x:.1f} {top}V{bottom}" stroke="#d8d8d8"/>' for x in self._ticks.values()]
        areas = []
        stacked = [0.0] * _SLICES
        for colour, levels in layers.items():
            if any(levels):
                stacked = [below + level for below, level in zip(stacked, levels, strict=True)]
                steps = "".join(f"V{bottom - level * height:.1f}h{_PLOT_WIDTH // _SLICES}" for level in stacked)
                areas.append(f'<path d="M{_LEFT} {bottom}{steps}V{bottom}z" fill="{colour}"/>')
        self._parts += reversed(areas)
        self._text(_LEFT - 8, top + 9, top_label, 'text-anchor="end" fill="#555"')
        self._text(_LEFT - 8, top + height // 2 + 4, title, 'text-anchor="end"')
        self._text(_LEFT - 8, bottom, "0", 'text-anchor="end" fill="#555"')

    def time_axis(self) -> None:
        self._y += 16
        for time, x in self._ticks.items():
            self._text(x, self._y, duration(time), 'text-anchor="middle" fill="#555"')

    def finish(self, title: str) -> str:
        height = self._y + 16
        opening = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            f'viewBox="0 0 {_WIDTH} {height}" role="img" font-family="sans-serif" font-size="12">'
        )
        background = f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>'
        return "\n".join([opening, f"<title>{escape(printable(title))}</title>", background, *self._parts, "</svg>\n"])

    def _text(self, x: float, y: float, text: str, style: str = "") -> None:
        self._parts.append(f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(printable(text))}</text>')


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
