import configparser
import os
import sys
from pathlib import Path


def test_the_guard_on_every_test_notices_an_outside_host(outside_hosts):
    sys.audit("socket.connect", None, ("example.invalid", 443))  # only the event: no socket is opened
    assert outside_hosts.pop() == "example.invalid"


def test_telemetry_is_off():
    dvc = configparser.ConfigParser()
    dvc.read(Path(__file__).parents[1] / ".dvc" / "config")
    assert not dvc.getboolean("core", "analytics")
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
