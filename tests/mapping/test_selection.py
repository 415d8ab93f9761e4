"""Bad voxels, background and masks."""

import numpy as np
import pytest

from mrdesign import InputError


def test_bad_voxels_become_nan_are_counted_and_disturb_no_other(study):
    scans = study.scans().astype(np.float32)
    study.map(study.save("clean.nii", scans))
    clean = study.read("t1w_s")
    scans[8, 8, 0, 3], scans[9, 8, 0, 0], scans[10, 8, 0, 5] = np.nan, np.inf, -np.inf
    scans[8, 9, 1], scans[9, 9, 1, 4] = 0, 0
    scans[12, 12, 2] *= 1e30  # bright, but a valid ratio: it must not move the background's threshold

    (result,) = study.map(study.save("dirty.nii", scans))
    assert (result.left_out["NaN or infinite"], result.left_out["zero"]) == (3, 2)
    assert result.voxels + sum(result.left_out.values()) == study.inside.size
    clean[8:11, 8, 0] = clean[8:10, 9, 1] = np.nan
    np.testing.assert_allclose(study.read("t1w_s"), clean, rtol=1e-5)


def test_an_empty_volume_is_refused(study):
    scans = study.scans()
    scans[..., 4] = 0
    with pytest.raises(InputError, match="no voxel left to map"):
        study.map(study.save("scans.nii", scans))


def test_an_image_without_air_is_mapped_whole(study):
    (result,) = study.map(study.save("scans.nii", study.scans()[6:13, 7:17]))
    assert result.voxels == 7 * 10 * 3


@pytest.mark.parametrize("first", [0, 1])
def test_air_is_left_out_of_scans_that_are_already_divided_by_s0(study, first):
    scans = study.scans()
    study.map(study.save("divided.nii", (scans / scans[..., :1])[..., first:]))
    mapped = np.isfinite(study.read("t1w_s"))
    assert mapped[study.inside].mean() > 0.99
    assert mapped[~study.inside].mean() < 0.12


@pytest.mark.parametrize("kind", ["binary", "probability", "finer", "image"])
def test_a_mask_of_any_kind_limits_the_maps(study, kind):
    wanted = study.inside & (study.x > 8)
    mask = {
        "binary": wanted,
        "probability": np.where(wanted, 0.9, 0.2),
        "finer": wanted.repeat(2, 0).repeat(2, 1) * 255,
        "image": np.where(wanted, 3.7 + study.y, np.nan),
    }[kind]
    study.map(study.save("scans.nii", study.scans()), mask=study.save("mask.npy", mask))
    study.assert_true_maps(wanted)


def test_a_mask_from_somewhere_else_is_refused(study):
    elsewhere = study.affine + np.outer([500, 0, 0, 0], [0, 0, 0, 1])
    mask = study.save("mask.nii", study.inside.astype(np.uint8), elsewhere)
    with pytest.raises(InputError, match="empty where the scans are"):
        study.map(study.save("scans.nii", study.scans()), mask=mask)


def test_the_report_has_a_picture_and_a_row_for_each_label_as_text(study_with_pictures):
    study = study_with_pictures
    labels = study.inside * np.where(study.y < 12, 1, 7)
    (study.folder / "labels.json").write_text('{"Labels": {"1": "<script>back"}}')
    study.map(study.save("scans.nii", study.scans()), mask=study.save("labels.nii", labels.astype(np.uint8)))
    page = (study.folder / "maps/report.html").read_text(encoding="utf-8")
    assert "base64,iVBOR" in page
    assert "<td>&lt;script&gt;back</td>" in page
    front = study.truth["t1w_s"][labels == 7]
    assert f"<td>7</td><td>{front.size}</td>" in page
    assert f"{front.mean():.3g} ± {front.std():.2g}" in page
