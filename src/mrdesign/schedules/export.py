"""The trained estimator as `estimator.onnx`, with all scaling inside the graph."""

import torch
from torch import Tensor, nn

from mrdesign.formats.estimator import METADATA_KEY, EstimatorMetadata
from mrdesign.formats.schedule import Schedule
from mrdesign.learning.export import export_onnx
from mrdesign.schedules.uncertainty import Uncertainty


class _InPhysicalUnits(nn.Module):
    def __init__(self, trained: Uncertainty) -> None:
        super().__init__()
        self.trained = trained

    def forward(self, signal: Tensor, *known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scans = self.trained.scans
        if known:
            scaled = (torch.stack(known, dim=1) - scans.low[scans.unknown :]) / scans.span[scans.unknown :]
            signal = torch.cat([signal, scaled], dim=1)
        estimate, sigma, misfit = self.trained.predict(signal)
        low, span = scans.low[: scans.estimated], scans.span[: scans.estimated]
        return low + estimate * span, sigma * span, misfit


def export_estimator(trained: Uncertainty, schedule: Schedule) -> bytes:
    """The ONNX file that `docs/deployment.md` describes."""
    problem = trained.scans.problem
    inputs = {"signal": torch.ones(2, problem.acquisitions)}
    inputs |= {name: torch.ones(2) for name in problem.named("known")}
    metadata = {METADATA_KEY: EstimatorMetadata.describe(problem, schedule).model_dump_json()}
    return export_onnx(_InPhysicalUnits(trained), inputs, ["estimate", "sigma", "misfit"], metadata, "voxels")
