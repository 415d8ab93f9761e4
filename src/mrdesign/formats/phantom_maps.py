"""A phantom's maps, and their errors by region."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
Scores = dict[str, dict[str, dict[str, float]]]

# A phantom's labels, numbered from 1. CSF lies outside the trained ranges, so it is not scored.
LABELS = ("csf", "grey_matter", "white_matter")
SCORED = LABELS[1:]
# In a report's slice, a voxel counts as grey or white matter when it holds this much of it.
PURE_FRACTION = 0.95


@dataclass(frozen=True)
class PhantomMaps:
    """One slice, scanned and mapped: (x, y) maps by parameter, NaN outside the brain."""

    anatomy: str
    credit: str
    truth: dict[str, Image]
    estimate: dict[str, Image]
    sigma: dict[str, Image]
    misfit: Image
    regions: dict[str, NDArray[np.bool_]]

    def by_region(self) -> Scores:
        """`scores_by_region` for this slice."""
        return scores_by_region(self.truth, self.estimate, self.sigma, self.regions)


def scores_by_region(
    truth: Mapping[str, Image],
    estimate: Mapping[str, Image],
    sigma: Mapping[str, Image],
    regions: Mapping[str, NDArray[np.bool_]],
) -> Scores:
    """For each region and parameter: the true mean, the error's mean and deviation, and the RMS sigma."""
    return {
        region: {
            name: {
                "true": float(truth[name][inside].mean()),
                "bias": float(error.mean()),
                "spread": float(error.std()),
                "sigma": float(np.sqrt(np.square(sigma[name][inside]).mean())),
            }
            for name in estimate
            for error in [estimate[name][inside] - truth[name][inside]]
        }
        for region, inside in regions.items()
        if inside.any()
    }
