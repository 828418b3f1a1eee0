"""A forest plot."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from genfair.report.document import Estimate, IntervalChart, Tone
from genfair.report.figures import canvas
from genfair.report.figures.canvas import EDGE, MUTED, SIZE, SMALL, WIDTH

_WIDEST_LABEL, _GUTTER, _BETWEEN_LINES, _LEAST_HEIGHT = 120, 8, 6, 76


def draw_intervals(figure: Figure, chart: IntervalChart) -> None:
    labels = [canvas.wrap(each.label, _WIDEST_LABEL) for each in chart.estimates]
    places, headings, height = _stack(chart, labels)
    left = EDGE + max(map(canvas.width_of, labels)) + _GUTTER + (_GUTTER if headings else 0)
    right = EDGE + max(canvas.width_of(each.text) for each in chart.estimates) + _GUTTER
    margins = left, right, 5, 31 if any(chart.sides) else 19
    axes = canvas.frame(figure, chart.title, chart.x_title, chart.note, height, margins)
    axes.set_ylim(height, 0)
    axes.set_yticks(places, labels)
    _draw_scale(axes, chart, WIDTH - left - right)

    across_figure = blended_transform_factory(figure.transFigure, axes.transData)
    for y, heading in headings:
        behind = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(EDGE / WIDTH, y, heading, transform=across_figure, va="center", weight="bold", bbox=behind)
    alike: dict[tuple[Tone, bool], list[tuple[float, Estimate]]] = defaultdict(list)
    for y, each, label in zip(places, chart.estimates, axes.get_yticklabels(), strict=True):
        alike[each.tone, each.secondary].append((y, each))
        ink = MUTED if each.secondary else canvas.INK
        label.set_color(ink)
        if each.text:
            style = {"ha": "right", "va": "center_baseline", "color": ink}
            axes.text(1 - EDGE / WIDTH, y, each.text, transform=across_figure, **style)
    for (tone, is_secondary), own in alike.items():
        if spans := [(y, *each.ci) for y, each in own if each.ci]:
            axes.hlines(
                *zip(*spans, strict=True), canvas.colour(tone), linewidth=0.9 if is_secondary else 1.8
            )
        dots = [(each.value, y) for y, each in own]
        axes.plot(*zip(*dots, strict=True), **canvas.marker(tone, small=is_secondary))


def _stack(chart: IntervalChart, labels: list[str]) -> tuple[list[float], list[tuple[float, str]], float]:
    """How far down each line and each heading stands, and the height of them all."""
    places, headings, above, y = [], [], "", 2.0
    between = max(_BETWEEN_LINES, _LEAST_HEIGHT / len(labels) - canvas.height_of(" "))
    for each, label in zip(chart.estimates, labels, strict=True):
        if each.heading and each.heading != above:
            heading = canvas.wrap(each.heading, WIDTH - 2 * EDGE, SIZE, "bold")
            headings.append((y + canvas.height_of(heading) / 2 + 3, heading))
            y += canvas.height_of(heading) + 3
        above, step = each.heading, canvas.height_of(label or " ") + between
        places.append(y + step / 2)
        y += step
    return places, headings, y + 2


def _draw_scale(axes: Axes, chart: IntervalChart, room: float) -> None:
    values = [value for each in chart.estimates for value in (each.value, *(each.ci or ()))]
    if (middle := chart.reference) is not None:
        # Where both sides of the line mean something, each keeps some room.
        farthest = max(abs(value - middle) for value in values)
        least = max(farthest / 3 if any(chart.sides) else 0, chart.band or 0)
        values += [middle - least, middle + least]
        if chart.band:
            axes.axvspan(middle - chart.band, middle + chart.band, color=canvas.BAND, linewidth=0, zorder=0)
        axes.axvline(middle, color=MUTED, linewidth=0.8, zorder=1)
    low, high = canvas.limits(values)
    axes.set_xticks(*canvas.ticks(low, high, room))
    axes.set_xlim(low, high)
    axes.grid(axis="x")
    if any(chart.sides):
        style = {"xycoords": "axes fraction", "textcoords": "offset points", "size": SMALL, "color": MUTED}
        axes.annotate(f"← {chart.sides[0]}", (0, 0), (0, -26), ha="left", **style)
        axes.annotate(f"{chart.sides[1]} →", (1, 0), (0, -26), ha="right", **style)
