"""One slice of a phantom, scanned and mapped."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Slice = NDArray[np.float32]

# A voxel counts as grey or white matter when it holds this much of it.
PURE_FRACTION = 0.95


@dataclass(frozen=True)
class PhantomMaps:
    """Maps of shape (x, y) by parameter, NaN outside the brain."""

    anatomy: str
    credit: str
    truth: dict[str, Slice]
    estimate: dict[str, Slice]
    sigma: dict[str, Slice]
    misfit: Slice
    regions: dict[str, NDArray[np.bool_]]

    def by_region(self) -> dict[str, dict[str, dict[str, float]]]:
        """For each region and parameter: the true mean, the error's mean and spread, and the RMS sigma."""
        return {
            region: {
                name: {
                    "true": float(self.truth[name][inside].mean()),
                    "bias": float(error.mean()),
                    "spread": float(error.std()),
                    "sigma": float(np.sqrt(np.square(self.sigma[name][inside]).mean())),
                }
                for name, estimate in self.estimate.items()
                for error in [(estimate - self.truth[name])[inside]]
            }
            for region, inside in self.regions.items()
            if inside.any()
        }
