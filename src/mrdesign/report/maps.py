"""Slices of maps, in rows and columns, each with its unit and colour bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

_COLOURS = {"value": "viridis", "error": "RdBu_r", "spread": "magma", "image": "gray"}
_UNMAPPED = "#c9ced6"

# Inches. The layout is worked out here, since a layout engine would take longer than the mapping.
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
    tall = float(np.clip(aspect * up / across, 0.3, 1.6)) * _IMAGE
    pitch_x, pitch_y = _IMAGE + _BAR_GAP + _BAR + _TICKS, tall + _TITLE
    width, height = _MARGIN + pitch_x * max(map(len, rows)), _MARGIN + pitch_y * len(rows)
    figure = Figure(figsize=(width, height))
    for row_index, row in enumerate(rows):
        for column, panel in enumerate(row):
            left, bottom = _MARGIN + column * pitch_x, height - (row_index + 1) * pitch_y
            axes = figure.add_axes((left / width, bottom / height, _IMAGE / width, tall / height))
            low, high = panel.limits or _limits(panel)
            image = axes.imshow(
                panel.values[crop].T,
                cmap=colormaps[_COLOURS[panel.kind]].with_extremes(bad=_UNMAPPED),
                vmin=low,
                vmax=high,
                origin="lower",
                aspect=aspect,
                interpolation="nearest",
            )
            axes.set_axis_off()
            axes.set_title(panel.title, fontsize=10, y=1, pad=4, parse_math=False)
            bar_left = left + _IMAGE + _BAR_GAP
            bar = figure.add_axes((bar_left / width, bottom / height, _BAR / width, tall / height))
            figure.colorbar(image, cax=bar, ticks=MaxNLocator(4))
            bar.tick_params(labelsize=8)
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
