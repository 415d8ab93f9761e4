"""Smooth patterns of field error for phantoms. Each spans -1 to 1 over the brain, and stays within that."""

import numpy as np
from numpy.typing import NDArray

# An ellipsoid around the brain, in stereotaxic millimetres.
_CENTRE_MM = (0.0, -18.0, 10.0)
_RADII_MM = (72.0, 90.0, 75.0)


def transmit_pattern(position_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    """Highest in the middle, as B1 is in a head at 3 T. Positions are (voxels, 3)."""
    radius_squared = np.square((position_mm - _CENTRE_MM) / _RADII_MM).sum(axis=1)
    return np.asarray(1 - 2 * np.minimum(radius_squared, 1))


def shim_pattern(position_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    """A gradient that is highest above the sinuses, at the front and below."""
    return np.asarray(np.clip((position_mm - _CENTRE_MM) / _RADII_MM @ (0, 0.9, -0.6), -1, 1))


FIELD_SHAPES = {"b1_scale": transmit_pattern, "b0_ppm": shim_pattern}
