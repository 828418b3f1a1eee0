"""Named points with intervals on two axes, or a curve through them."""

from collections.abc import Iterator
from itertools import count

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genfair.report.document import Chart
from genfair.report.figures import canvas
from genfair.report.figures.canvas import EDGE, MUTED, SMALL, WIDTH

_HEIGHT, _RIGHT, _LINE, _DOT = 185, 12, 11, 4  # The last two: a name's height, and a dot's reach.
_Box = tuple[float, float, float]  # Left, right, and the middle of its height.


def draw_points(figure: Figure, chart: Chart) -> None:
    zero = [0.0] if chart.origin else []
    across = [value for each in chart.points for value in (each.x, *(each.x_ci or ()))]
    up = [value for each in chart.points for value in (each.y, *(each.y_ci or ()))]
    x_limits = canvas.limits([value for value, _ in chart.steps] or [*zero, *across])
    y_limits = canvas.limits([*zero, *up])
    y_ticks = canvas.ticks(*y_limits, _HEIGHT, 5)
    y_title = canvas.wrap(chart.y_title, _HEIGHT, SMALL)
    widest_tick = max((canvas.width_of(text, SMALL) for text in y_ticks[1]), default=0)
    left = EDGE + canvas.height_of(y_title, SMALL) + widest_tick + 12
    x_ticks = canvas.ticks(*x_limits, WIDTH - left - _RIGHT, 5)
    if chart.steps:
        room = (WIDTH - left) / len(chart.steps)
        x_ticks = [x for x, _ in chart.steps], [canvas.wrap(text, room, SMALL) for _, text in chart.steps]
    bottom = 10 + max((canvas.height_of(text, SMALL) for text in x_ticks[1]), default=0)
    axes = canvas.frame(figure, chart.title, chart.x_title, chart.note, _HEIGHT, (left, _RIGHT, 6, bottom))
    axes.set_xticks(*x_ticks)
    axes.set_yticks(*y_ticks, size=SMALL, color=MUTED)
    axes.set(xlim=x_limits, ylim=y_limits)
    axes.set_ylabel(y_title, size=SMALL)
    axes.grid()
    if chart.origin:
        axes.axhline(0, color=MUTED, linewidth=0.8, zorder=1)
        if not chart.steps:
            axes.axvline(0, color=MUTED, linewidth=0.8, zorder=1)
    for tone in dict.fromkeys(each.tone for each in chart.points):
        own, thin = [each for each in chart.points if each.tone == tone], {"linewidth": 1, "alpha": 0.55}
        if spans := [(each.y, *each.x_ci) for each in own if each.x_ci]:
            axes.hlines(*zip(*spans, strict=True), canvas.colour(tone), **thin)
        if spans := [(each.x, *each.y_ci) for each in own if each.y_ci]:
            axes.vlines(*zip(*spans, strict=True), canvas.colour(tone), **thin)
        axes.plot([each.x for each in own], [each.y for each in own], **canvas.marker(tone))
    if chart.steps:
        xs, ys = [each.x for each in chart.points], [each.y for each in chart.points]
        axes.plot(xs, ys, color=canvas.INK, linewidth=1, label="curve")
    else:
        _name_points(axes, chart, WIDTH - left - _RIGHT)


def _name_points(axes: Axes, chart: Chart, width: float) -> None:
    """Each name goes in the nearest free place, as systems often score almost alike."""
    shares = axes.transLimits.transform([(each.x, each.y) for each in chart.points])
    dots = [(x * width, y * _HEIGHT) for x, y in shares]
    taken = [(x - _DOT, x + _DOT, y) for x, y in dots]
    for point, (x, y) in zip(chart.points, dots, strict=True):
        name = canvas.wrap(point.label, width / 2 - 2 * _DOT, SMALL, lines=1)
        places = _places(x, y, canvas.width_of(name, SMALL), width)
        box = next(place for place in places if not any(_overlap(place, other) for other in taken))
        taken.append(box)
        side, near = ("left", box[0]) if box[0] > x else ("right", box[1])
        if abs(box[2] - y) > _LINE:
            ends = [x / width, near / width], [y / _HEIGHT, box[2] / _HEIGHT]
            axes.plot(*ends, ":", color=MUTED, linewidth=0.6, transform=axes.transAxes)
        behind = {"facecolor": "white", "edgecolor": "none", "pad": 0.3, "alpha": 0.7}
        style = {"ha": side, "va": "center", "size": SMALL, "bbox": behind}
        axes.text(near / width, box[2] / _HEIGHT, name, transform=axes.transAxes, **style)


def _places(x: float, y: float, length: float, width: float) -> Iterator[_Box]:
    sides = [(x + 1.5 * _DOT, x + 1.5 * _DOT + length), (x - 1.5 * _DOT - length, x - 1.5 * _DOT)]
    inside = [(left, right) for left, right in sides if left > 0 and right < width]
    for lines in count(0.6):
        for level in (y + lines * _LINE, y - lines * _LINE):
            # A name goes outside the frame only if all of it is taken.
            if _DOT <= level <= _HEIGHT - _DOT or lines * _LINE > _HEIGHT:
                yield from ((*ends, level) for ends in inside or sides)


def _overlap(a: _Box, b: _Box) -> bool:
    return a[0] <= b[1] and b[0] <= a[1] and abs(a[2] - b[2]) < _LINE - 0.01
