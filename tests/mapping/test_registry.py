"""Registering an estimator, mapping by its alias, and serving it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import requests

import mrdesign
from mrdesign import InputError


def test_an_alias_moves_between_versions_and_maps_as_the_file_does(study):
    plain = study.estimator().rename(study.folder / "plain.onnx")
    scans = study.save("scans.nii", study.scans())
    assert mrdesign.register(plain, name="linear") == "models:/linear/1"
    uri = mrdesign.register(study.estimator(["b1_scale"]), name="linear", alias="champion")
    with pytest.raises(InputError, match="models:/linear@champion needs a map of b1_scale"):
        study.map(scans, uri)

    assert mrdesign.register(plain, name="linear", alias="champion") == uri
    assert mrdesign.register(plain, name="linear") == "models:/linear/1"
    study.map(scans, uri)
    study.assert_true_maps()
    with pytest.raises(InputError, match="runner-up"):
        study.map(scans, "models:/linear@runner-up")


def test_mapping_by_alias_where_there_is_no_registry_creates_none(study, monkeypatch):
    monkeypatch.chdir(study.folder)
    with pytest.raises(InputError, match="set MLFLOW_TRACKING_URI"):
        study.map(study.save("scans.nii", study.scans()), "models:/linear@champion")
    assert not (study.folder / "mlruns").exists()


@contextmanager
def served(uri, log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    programs = Path(sys.executable).parent
    command = f"mlflow models serve -m {uri} --env-manager local --host 127.0.0.1 --port {port}".split()
    env = {"MLFLOW_TRACKING_URI": "sqlite:///mlruns/mlflow.db", "PATH": f"{programs}:{os.environ['PATH']}"}
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, env=os.environ | env, stdout=output, stderr=output, process_group=0
        ) as server,
        requests.Session() as session,
    ):
        session.trust_env = False  # no proxy
        try:
            deadline = time.monotonic() + 120
            while "Uvicorn running" not in log.read_text():
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield lambda body: session.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_the_served_model_returns_what_onnxruntime_returns(study):
    path = study.estimator(["b1_scale"])
    random = np.random.default_rng(0)
    feed = {"signal": random.random((5, 8), np.float32), "b1_scale": random.random(5, np.float32)}
    expected = onnxruntime.InferenceSession(path).run(["estimate", "sigma", "misfit"], feed)
    with served(mrdesign.register(path, name="served", alias="champion"), study.folder / "log") as post:
        answer = post({"inputs": {name: values.tolist() for name, values in feed.items()}})
    predictions = json.loads(answer.content)["predictions"]
    for name, values in zip(["estimate", "sigma", "misfit"], expected, strict=True):
        np.testing.assert_array_equal(np.float32(predictions[name]), values)
