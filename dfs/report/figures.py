"""The look that all plots share, and the figure that holds them. Nothing here touches pyplot."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any
from unicodedata import east_asian_width

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from dfs.report.wording import number, shorten, shorten_apart

INK, MUTED, FAINT, GRID, ACCENT, ALERT = "#1d2530", "#5d6875", "#b9c2cc", "#e9ecef", "#23649c", "#b4500f"
_COLOURS = (ACCENT, "#d9822b", "#2f9474", "#b8456b", "#7b61b3", "#55aed6", "#8c6b3f", "#97a02c")
_MARKERS = "osD^vPX"  # One fewer than the colours, so that 56 series all differ.
_MOST_MARKERS = 60
_PANEL_INCHES = 5.4
_TITLE_INCHES = 0.3
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(["text.parse_math", "text.usetex", "axes.formatter.use_mathtext"], False),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.grid", "legend.frameon"], False),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], "white"),
    **dict.fromkeys(["text.color", "axes.titlecolor"], INK),
    **dict.fromkeys(["axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], MUTED),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], FAINT),
    **dict.fromkeys(["font.size", "axes.labelsize", "xtick.labelsize", "ytick.labelsize"], 9.5),
    "axes.axisbelow": True,
    "grid.color": GRID,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "legend.fontsize": 9,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
}
_WIDE_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS"),
    *("Hiragino Sans", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Droid Sans Fallback"),
)


@dataclass(frozen=True)
class Panel:
    """One pair of axes. Python sets panels side by side, and the page gives each a figure of its own."""

    title: str
    caption: str
    draw: Callable[[Axes], None]
    inches: float = 4.3
    """Its height."""


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A name that no installed font can draw is still the right name, and browsers bring their own fonts.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
        yield


class Plot(Figure):
    """A figure that shows itself in a notebook. Matplotlib makes ticks late, so drawing needs the style too."""

    def draw(self, renderer: Any) -> None:
        with _styled():
            super().draw(renderer)

    def get_tightbbox(self, *arguments: Any, **options: Any) -> Any:
        with _styled():
            return super().get_tightbbox(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=200)
        return image.getvalue(), {"width": round(100 * self.get_figwidth())}


def compose(panels: Sequence[Panel], titled: bool = True) -> Plot:
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = ceil(len(panels) / across)
    height = max(panel.inches for panel in panels) + (_TITLE_INCHES if titled else 0)
    with _styled():
        figure = Plot(figsize=(_PANEL_INCHES * across, height * down), layout="constrained")
        for place, panel in enumerate(panels, 1):
            axes = figure.add_subplot(down, across, place)
            panel.draw(axes)
            if titled:
                axes.set_title(shorten(panel.title, 44), fontsize=11, fontweight="bold")
    return figure


def to_svg(panel: Panel) -> str:
    """An element to put inside HTML. Its text stays text, and equal panels give equal bytes."""
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dfs", "svg.image_inline": True}):
        compose([panel], titled=False).savefig(
            drawing, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    opening, body = drawing.getvalue().partition("<svg")[2].split(">", 1)
    [view_box] = re.findall(r'viewBox="[^"]*"', opening)
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # Every figure would repeat the same ids.
    return f"<svg {view_box}>{body}"


def method_style(place: int, method: str) -> dict[str, Any]:
    colour, marker = _COLOURS[place % len(_COLOURS)], _MARKERS[place % len(_MARKERS)]
    return {"color": colour, "marker": marker, "label": shorten(method, 22)}


def marker_for(points: int) -> str:
    """A line of many points shows none of them."""
    return "o" if points <= _MOST_MARKERS else ""


def name_ticks(axis: Axis, names: Sequence[str], most: int, **text: Any) -> None:
    """Label positions 0, 1, 2… with users' names, cut to `most` letters, or fewer where letters are wide."""
    if not all(name.isascii() for name in names):
        installed = fontManager.get_font_names()
        text["fontfamily"] = ["DejaVu Sans", *(font for font in _WIDE_FONTS if font in installed)]
    if any(len(name) > most // 2 and "W" in map(east_asian_width, name) for name in names):
        most = most * 2 // 3
    axis.set_ticks(range(len(names)), shorten_apart(names, most), **text)
    axis.set_tick_params(length=0, labelcolor=INK)


def count_axis(axes: Axes, label: str, least: int, most: int) -> None:
    """Whole numbers along x, spaced by ratio where they span a wide range."""
    if most >= 25 * least:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most <= 600 * least else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        label += " (log scale)"
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel(label)


def value_axis(axis: Axis, label: str, ticks: int = 7) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(_tick_text)
    axis.set_label_text(label)
    axis.grid(True)


def _tick_text(value: float, _place: float) -> str:
    return number(value, 7)


def legend_below(axes: Axes, across: int = 3) -> None:
    """Under the axis label, where it can cover no data."""
    if axes.get_legend_handles_labels()[0]:
        below = axes.transAxes + ScaledTranslation(0, -0.48, axes.figure.dpi_scale_trans)
        axes.legend(loc="upper right", bbox_to_anchor=(1, 0), bbox_transform=below, ncols=across)
