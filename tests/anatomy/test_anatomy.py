import gzip
from types import SimpleNamespace

import numpy as np
import pytest
import requests

import mrdesign
from mrdesign import InputError
from mrdesign.anatomy import brainweb, load_anatomy


def test_the_atlas_is_a_brain_of_human_size_inside_a_skull_and_scalp():
    head = load_anatomy("atlas")
    litres = {tissue: fraction.sum(dtype=float) / 1e6 for tissue, fraction in head.fractions.items()}
    assert 1.2 < litres["grey_matter"] + litres["white_matter"] < 1.9
    assert sum(head.fractions.values()).max() == pytest.approx(1)
    inwards = np.stack([fraction[:, 116] for fraction in head.slice_fractions.values()])
    met = [head.tissues[at] for at in inwards.argmax(0)[inwards.sum(0) > 0.9]]
    assert list(dict.fromkeys(met))[:5] == ["muscle", "fat", "skull", "csf", "grey_matter"]
    np.testing.assert_array_equal(head.slice_fractions["csf"], head.fractions["csf"][:, :, head.slice_index])
    assert head.slice_affine[2, 3] == 18


def test_brainwebs_own_minc_becomes_a_head_with_ventricles_in_its_slice(test_data, tmp_path, monkeypatch):
    monkeypatch.setenv("BRAINWEB_DIR", str(test_data / "brainweb"))
    head = mrdesign.brainweb(subject=5, out=tmp_path)
    assert head.slice_fractions["csf"].shape == (181, 217)
    assert head.slice_fractions["csf"][80:100, 115:145].mean() > 0.2
    assert head.slice_fractions["skull"][80:100, 115:145].max() == 0
    assert load_anatomy(tmp_path).fingerprint == head.fingerprint


@pytest.fixture
def small_brainweb(tmp_path, monkeypatch):
    """Labels as BrainWeb's server orders them, (z, y, x), with its volume shrunk and an empty cache."""
    labels = np.zeros((8, 12, 10), np.uint16)
    labels[2:4, 2:4, 2:7] = 3
    labels[2:4, 2:4, 7] = 2
    labels[7, 11, 9] = 4  # a stray voxel
    monkeypatch.setattr(brainweb, "SHAPE", labels.shape)
    monkeypatch.setattr("brainweb_dl._brainweb.BIG_RES_SHAPE", labels.shape)
    monkeypatch.setenv("MRDESIGN_CACHE", str(tmp_path / "cache"))
    return labels


def serve(monkeypatch, content):
    def get(url, timeout=None, **options):
        calls.append(timeout)
        return SimpleNamespace(headers={}, iter_content=lambda chunk_size: [content])

    calls = []
    monkeypatch.setattr(requests, "get", get)
    return calls


def assert_small_head(head):
    assert head.fractions["white_matter"][:, 1, 1].tolist() == [0, 1, 1, 0.5, 0]
    assert head.fractions["grey_matter"][3, 1, 1] == 0.5
    assert not head.fractions["fat"].any()


def test_a_download_has_a_timeout_and_becomes_the_default_head(small_brainweb, monkeypatch):
    timeouts = serve(monkeypatch, gzip.compress((small_brainweb << 4).tobytes()))
    mrdesign.brainweb()
    assert timeouts == [brainweb.TIMEOUT_S]
    assert load_anatomy().name == "BrainWeb subject 04"
    assert_small_head(load_anatomy())


def test_the_downloaders_nifti_is_read_from_the_folder(small_brainweb, tmp_path, monkeypatch):
    from brainweb_dl import get_brainweb20

    calls = serve(monkeypatch, gzip.compress((small_brainweb << 4).tobytes()))
    get_brainweb20(6, tmp_path / "folder")
    monkeypatch.setenv("BRAINWEB_DIR", str(tmp_path / "folder"))
    assert_small_head(mrdesign.brainweb(subject=6, out=tmp_path / "head"))
    assert len(calls) == 1


@pytest.mark.parametrize("answer", ["no network", "a login page"])
def test_without_network_or_folder_both_options_are_named(small_brainweb, tmp_path, monkeypatch, answer):
    def unreachable(url, **options):
        raise requests.ConnectTimeout

    serve(monkeypatch, b"<html>")
    if answer == "no network":
        monkeypatch.setattr(requests, "get", unreachable)
    with pytest.raises(InputError, match="connect to the network, or set BRAINWEB_DIR"):
        mrdesign.brainweb(out=tmp_path / "head")
    assert not (tmp_path / "head").exists()


def test_a_folder_that_holds_no_head_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a prepared anatomy"):
        load_anatomy(tmp_path)
