"""What all figures share: their style, their text and their frame. Lengths are in points.

Margins come from measuring the text. Matplotlib's layout engines draw each figure twice, in double the time.
"""

import textwrap
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from genfair.report.document import Tone
from genfair.report.wording import printable

# About a journal's column and a half. On a phone, its text is still 10 pixels high.
WIDTH, EDGE = 340, 4
SIZE, SMALL, LEADING = 9.0, 8.0, 1.3
INK, MUTED, GRID, BAND = "#1b232c", "#59636e", "#e4e8ec", "#e3eef7"
STYLE = {
    "font.size": SIZE,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "text.parse_math": False,  # A group may be called "$5 to $10".
    "svg.fonttype": "none",
    "svg.hashsalt": "genfair",
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "xtick.labelsize": SMALL,
    "xtick.color": MUTED,
    "ytick.left": False,
}
# Vermilion against blue, which people with any colour blindness tell apart. The shapes say the same in grey.
_MARKS: dict[Tone, tuple[str, str]] = {
    "bad": ("#c2410c", "D"),
    "good": ("#0b63a8", "s"),
    "caution": ("#946200", "^"),
    "neutral": (MUTED, "o"),
}


def colour(tone: Tone) -> str:
    return _MARKS[tone][0]


def marker(tone: Tone, *, small: bool = False) -> dict[str, Any]:
    """The keywords of `plot` for dots alone."""
    ink, shape = _MARKS[tone]
    style = {"marker": shape, "markersize": 4 if small else 6, "linestyle": "none", "zorder": 3}
    return style | {"color": ink, "markerfacecolor": "white" if tone == "neutral" else ink}


@lru_cache(maxsize=1024)
def width_of(text: str, size: float = SIZE, weight: str = "normal") -> float:
    font = FontProperties(size=size, weight=weight)
    lines = filter(None, text.splitlines())
    widths = (text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)
    return float(max(widths, default=0))


def height_of(text: str, size: float = SIZE) -> float:
    return len(text.splitlines()) * size * LEADING


def wrap(text: str, room: float, size: float = SIZE, weight: str = "normal", lines: int = 4) -> str:
    """The text in a few lines that fit. Tables have the whole of a name that is cut short."""
    wrapped = text = printable(text)
    letters = len(text)
    while (width := width_of(wrapped, size, weight)) > room and letters > 4:
        letters = max(4, min(letters - 1, int(letters * room / width)))
        wrapped = textwrap.fill(text, letters, max_lines=lines, placeholder="…")
    return wrapped


def frame(
    figure: Figure, title: str, x_title: str, note: str, height: float, margins: Sequence[float]
) -> Axes:
    """Size the figure for axes of this height, with `margins` to their left, right, top and bottom."""
    left, right, top, bottom = margins
    title = wrap(title, WIDTH - 2 * EDGE, SIZE + 1, "bold")
    note = wrap(note, WIDTH - 2 * EDGE, SMALL, lines=8)
    x_title = wrap(x_title, WIDTH - left - right + 2 * min(left, right) - 2 * EDGE, SMALL)
    below_x_title = EDGE + (height_of(note, SMALL) + 5 if note else 0)
    bottom += below_x_title + height_of(x_title, SMALL)
    total = EDGE + height_of(title, SIZE + 1) + top + height + bottom
    figure.set_size_inches(WIDTH / 72, total / 72)
    figure.text(EDGE / WIDTH, 1 - EDGE / total, title, va="top", size=SIZE + 1, weight="bold")
    middle = (left + WIDTH - right) / 2 / WIDTH
    figure.text(middle, below_x_title / total, x_title, ha="center", va="bottom", size=SMALL)
    figure.text(EDGE / WIDTH, EDGE / total, note, va="bottom", size=SMALL, color=MUTED)
    return figure.add_axes((left / WIDTH, bottom / total, (WIDTH - left - right) / WIDTH, height / total))


def limits(values: Sequence[float]) -> tuple[float, float]:
    room = 0.07 * (max(values) - min(values)) or 0.01
    return min(values) - room, max(values) + room


def ticks(low: float, high: float, room: float, most: int = 4) -> tuple[list[float], list[str]]:
    """Round values and their labels, for an axis of length `room`: three or more, where those fit."""
    for least in (3, 2):
        rounded = MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=least).tick_values(low, high)
        values = [round(float(value), 12) + 0.0 for value in rounded if low <= value <= high]
        labels, spacing = [f"{value:g}" for value in values], room * (rounded[1] - rounded[0]) / (high - low)
        if all(width_of(label, SMALL) + EDGE < spacing for label in labels):
            break
    return values, labels
