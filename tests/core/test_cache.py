import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mrdesign.core.cache import cached_folder


def test_two_callers_at_once_build_once():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "value").write_text("built")

    with ThreadPoolExecutor(2) as pool:
        folders = list(pool.map(lambda _: cached_folder("test", "race", build), range(2)))
    assert len(builds) == 1
    assert [(folder / "value").read_text() for folder in folders] == ["built", "built"]


def test_a_failed_build_is_not_kept():
    with pytest.raises(ZeroDivisionError):
        cached_folder("test", "failure", lambda folder: (folder / "half").touch() or 1 / 0)
    folder = cached_folder("test", "failure", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]
