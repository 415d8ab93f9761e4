"""`mrdesign score`: a phantom's maps against its truth."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from scipy.ndimage import binary_erosion

from mrdesign.core.errors import InputError
from mrdesign.core.output import result_folder, write_json
from mrdesign.formats.phantom_maps import LABELS, SCORED, Image, scores_by_region


def score(maps: str | Path, *, phantom: str | Path, out: str | Path | None = None) -> dict[str, Any]:
    """Each parameter's bias and spread in grey and white matter, also written to `out` if it is given.

    `maps` is a folder that `mrdesign map` wrote for the scans in `phantom`. Border voxels are left out.
    """
    maps, phantom = Path(maps), Path(phantom)
    labels = _read(phantom / "labels.nii.gz")
    names = sorted(path.name.removesuffix("_sigma.nii.gz") for path in maps.glob("*_sigma.nii.gz"))
    if not names:
        raise InputError(f"{maps} holds no maps. Name a folder that `mrdesign map` wrote.")
    truth, estimate, sigma = (
        {name: _read(folder / f"{name}{ending}.nii.gz") for name in names}
        for folder, ending in ((phantom / "truth", ""), (maps, ""), (maps, "_sigma"))
    )
    if estimate[names[0]].shape != labels.shape:
        raise InputError(f"The maps in {maps} are not on the grid of the phantom in {phantom}.")
    mapped = np.isfinite(estimate[names[0]])
    regions = {
        name: mapped & binary_erosion(labels == 1 + LABELS.index(name), border_value=1) for name in SCORED
    }
    scores = scores_by_region(truth, estimate, sigma, regions)
    if out is not None:
        with result_folder(Path(out), "score") as draft:
            write_json(draft / "metrics.json", scores)
    return scores


def _read(path: Path) -> Image:
    try:
        return np.atleast_3d(nibabel.Nifti1Image.from_filename(path).get_fdata(dtype=np.float32))
    except (OSError, EOFError, ImageFileError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error
