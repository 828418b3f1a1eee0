"""Where the parts of a chart go."""

import math
from collections.abc import Iterable, Iterator
from itertools import count

from genfair.report.document import Chart, Point

_LINE, _LETTER, _DOT = 13, 6.2, 5  # A label's height, its letters' width, and a dot's reach.
_Box = tuple[float, float, float]  # Left, right, and the middle of its height.


def round_ticks(low: float, high: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) <= 5)
    return [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


class ChartLayout:
    """The scales hold every interval, and zero, which stands for no change."""

    width, height = 460, 340
    left, right, top, bottom = 56, 452, 10, 300

    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        across = [value for each in chart.points for value in (each.x, *(each.x_ci or ()))]
        up = [value for each in chart.points for value in (each.y, *(each.y_ci or ()))]
        self._x, self._y = _range([value for value, _ in chart.steps] or [0, *across]), _range([0, *up])
        self.x_ticks = chart.steps or _named(round_ticks(*self._x))
        self.y_ticks = _named(round_ticks(*self._y))

    def x(self, value: float) -> float:
        return _between(value, self._x, self.left, self.right)

    def y(self, value: float) -> float:
        return _between(value, self._y, self.bottom, self.top)

    def labels(self) -> Iterator[tuple[Point, float, float, str]]:
        """Each name in the nearest free place, as arms often score almost alike. A curve's axis has them."""
        points = () if self._chart.steps else self._chart.points
        taken = [(self.x(each.x) - _DOT, self.x(each.x) + _DOT, self.y(each.y)) for each in points]
        for point in points:
            box, anchor = next(place for place in self._places(point) if _is_free(place[0], taken))
            taken.append(box)
            yield point, box[anchor == "end"], box[2], anchor

    def _places(self, point: Point) -> Iterator[tuple[_Box, str]]:
        x, y, length = self.x(point.x), self.y(point.y), _LETTER * len(point.label)
        sides = {"start": (x + 2 * _DOT, x + 2 * _DOT + length), "end": (x - 2 * _DOT - length, x - 2 * _DOT)}
        inside = {side: ends for side, ends in sides.items() if self.left < ends[0] < ends[1] < self.width}
        for lines in count(0.6):
            for level in (y - lines * _LINE, y + lines * _LINE):
                # A name goes outside the frame only if all of it is taken.
                if self.top <= level <= self.bottom - _DOT or lines * _LINE > self.height:
                    yield from (((*ends, round(level, 1)), side) for side, ends in (inside or sides).items())


def _is_free(box: _Box, taken: Iterable[_Box]) -> bool:
    return all(
        box[1] < left or box[0] > right or abs(box[2] - level) >= _LINE for left, right, level in taken
    )


def _range(values: list[float]) -> tuple[float, float]:
    room = 0.06 * (max(values) - min(values)) or 0.01
    return min(values) - room, max(values) + room


def _between(value: float, ends: tuple[float, float], first: float, last: float) -> float:
    return round(first + (last - first) * (value - ends[0]) / (ends[1] - ends[0]), 1)


def _named(ticks: list[float]) -> list[tuple[float, str]]:
    return [(tick, f"{tick:g}") for tick in ticks]
