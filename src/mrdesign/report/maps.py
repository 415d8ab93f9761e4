"""Slices of maps, in rows and columns, each with its unit and colour bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox
from numpy.typing import NDArray

_COLOURS = {"value": "viridis", "error": "RdBu_r", "spread": "magma", "image": "gray"}
_UNMAPPED = "#c9ced6"

# Inches. Panels are placed here, without axes, which would take longer to build than a slice takes to map.
_IMAGE, _BAR_GAP, _BAR, _TICKS, _TITLE, _MARGIN = 1.95, 0.05, 0.1, 0.55, 0.34, 0.1


@dataclass(frozen=True)
class Panel:
    """One slice, (x, y) with x to the right and y upwards. NaN is drawn grey.

    Without `limits`, the colours span the values bar outliers: evenly about zero for an "error",
    and from zero for a "spread" or an "image".
    """

    title: str  # with the unit, such as "Estimated t2m (µs)"
    values: NDArray[np.floating[Any]]
    kind: Literal["value", "error", "spread", "image"] = "value"
    limits: tuple[float, float] | None = None


def map_figure(rows: Sequence[Sequence[Panel]], aspect: float = 1.0) -> Figure:
    """Draw panels of one shape, cropped to what any of them shows. `aspect` is a voxel's height ÷ width."""
    crop = _shown([panel.values for row in rows for panel in row])
    across, up = rows[0][0].values[crop].shape
    shape = float(np.clip(aspect * up / across, 0.1, 10))
    tall = float(np.clip(shape, 0.4, 1.6)) * _IMAGE
    wide = min(_IMAGE, tall / shape)
    pitch_x, pitch_y = _IMAGE + _BAR_GAP + _BAR + _TICKS, tall + _TITLE
    width, height = _MARGIN + pitch_x * max(map(len, rows)), _MARGIN + pitch_y * len(rows)
    figure = Figure(figsize=(width, height))

    def paint(values: NDArray[Any], panel: Panel, limits: tuple[float, float], *box: float) -> None:
        image = BboxImage(
            TransformedBbox(Bbox.from_bounds(*box), figure.dpi_scale_trans),
            cmap=colormaps[_COLOURS[panel.kind]].with_extremes(bad=_UNMAPPED),
            norm=Normalize(*limits),
            origin="lower",
            interpolation="nearest",
        )
        image.set_data(values)
        figure.add_artist(image)

    write = partial(figure.text, transform=figure.dpi_scale_trans, parse_math=False)
    for row_index, row in enumerate(rows):
        for column, panel in enumerate(row):
            bar, bottom = _MARGIN + column * pitch_x + _IMAGE + _BAR_GAP, height - (row_index + 1) * pitch_y
            left, (low, high) = bar - _BAR_GAP - wide, panel.limits or _limits(panel)
            if not high > low:
                low, high = low - 0.5, low + 0.5
            box = (left, bottom + (tall - wide * shape) / 2, wide, wide * shape)
            paint(panel.values[crop].T, panel, (low, high), *box)
            write(left + wide / 2, bottom + tall + 0.08, panel.title, ha="center", fontsize=10)
            paint(np.linspace(0, 1, 256)[:, None], panel, (0, 1), bar, bottom, _BAR, tall)
            for tick in MaxNLocator(5, steps=(1, 2, 5, 10)).tick_values(low, high):
                if -1e-6 <= (share := (tick - low) / (high - low)) <= 1 + 1e-6:
                    write(
                        bar + _BAR,
                        bottom + share * tall,
                        f" {round(tick, 12) + 0.0:.6g}",
                        va="center_baseline",
                        fontsize=8,
                    )
    return figure


def _shown(slices: Sequence[NDArray[np.floating[Any]]]) -> tuple[slice, ...]:
    """The box around every finite value, with a rim."""
    found = np.nonzero(np.logical_or.reduce([np.isfinite(values) for values in slices]))
    return tuple(slice(max(at.min() - 2, 0), at.max() + 3) if at.size else slice(None) for at in found)


def _limits(panel: Panel) -> tuple[float, float]:
    finite = panel.values[np.isfinite(panel.values)]
    if not finite.size:
        return 0.0, 1.0
    if panel.kind == "value":
        low, high = np.percentile(finite, (1, 99))
        return float(low), float(high)
    high = float(np.percentile(np.abs(finite), 99)) or 1.0
    return (-high if panel.kind == "error" else 0.0), high
