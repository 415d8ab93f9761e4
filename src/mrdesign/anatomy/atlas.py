"""The built-in head: the ICBM152 brain that nilearn ships, inside a synthetic skull and scalp."""

from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mrdesign.anatomy.head import FULL_VOXEL, write_anatomy

NAME = "ICBM152 atlas"
CREDIT = (
    "ICBM152 2009a nonlinear symmetric atlas (Fonov et al., NeuroImage 54, 2011), as shipped by"
    " nilearn. Its CSF is derived, and its skull and scalp are synthetic."
)

# The template is skull-stripped, so the rest of the head is shells of even thickness: each
# tissue, from the brain outwards, and its thickness in mm.
SHELLS_MM = (("csf", 2.0), ("skull", 6.0), ("fat", 4.0), ("muscle", 2.0))


def write_atlas(folder: Path) -> None:
    """Build the atlas head in `folder`."""
    t1_weighted, affine = _read_template("t1")
    grey, white = _read_template("gm")[0], _read_template("wm")[0]
    brain = ndimage.binary_fill_holes(t1_weighted > 0)
    scale = brain / np.maximum(grey + white, 1)
    fractions = {"csf": brain * np.maximum(1 - grey - white, 0)}
    fractions |= {"grey_matter": grey * scale, "white_matter": white * scale}

    # Smoothing takes the sulci out of the skull's outline.
    distance_mm = ndimage.distance_transform_edt(~brain).astype(np.float32)
    distance_mm = ndimage.gaussian_filter(distance_mm, 1.5)
    filled, depth_mm = brain.astype(np.float32), 0.0
    for tissue, thickness_mm in SHELLS_MM:
        depth_mm += thickness_mm
        within = np.maximum(np.clip(depth_mm + 1 - distance_mm, 0, 1), filled)
        fractions[tissue] = fractions.get(tissue, 0) + within - filled
        filled = within

    # Rounding the running sum keeps every voxel inside the head exactly full.
    counts, total, counted = {}, np.zeros_like(filled), np.zeros(filled.shape, np.uint8)
    for tissue, fraction in fractions.items():
        total += fraction
        rounded = np.rint(total * FULL_VOXEL).astype(np.uint8)
        counts[tissue], counted = rounded - counted, rounded
    write_anatomy(folder, NAME, CREDIT, counts, affine)


def _read_template(kind: str) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """One of nilearn's files, scaled to 0-1. Importing nilearn itself would take seconds."""
    spec = find_spec("nilearn")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("nilearn, which holds the built-in atlas, is not installed")
    name = f"mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz"
    image = nibabel.Nifti1Image.from_filename(Path(spec.origin).parent / "datasets/data" / name)
    values = image.get_fdata(dtype=np.float32)
    return values / values.max(), image.affine
