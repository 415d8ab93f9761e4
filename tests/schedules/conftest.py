import pytest

from mrdesign.physics.registry import build_model
from mrdesign.schedules.scans import Scans
from mrdesign.workflows.configure import configure

LINE_MODEL = """
from mrdesign import SignalModel

class Line(SignalModel):
    parameters = ("slope",)
    controls = ("x",)

    def signal(self, tissue, scans):
        return tissue["slope"] * scans["x"]
"""
LINE_PROBLEM = """
model: line.py:Line
parameters: {slope: {role: estimate, low: 0, high: 1}}
controls: {x: {low: 0, high: 1, step: 0.1}}
acquisitions: 4
noise: {signal: 0.01, control: 0}
"""


@pytest.fixture
def line_problem(tmp_path):
    """Signal = slope · x, whose best design is x = 1 and whose error is then σ / √N."""
    (tmp_path / "line.py").write_text(LINE_MODEL)
    (tmp_path / "line.yaml").write_text(LINE_PROBLEM)
    return tmp_path / "line.yaml"


@pytest.fixture
def scans_of():
    def scans_of(**options):
        config = configure(**options)
        return Scans(config.problem, build_model(config.problem, config.model_source))

    return scans_of
