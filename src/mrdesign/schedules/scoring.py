"""Scoring the delivered ONNX file on the delivered schedule."""

from typing import Any

import torch
from torch import Tensor

from mrdesign.core.inference import open_network
from mrdesign.schedules.scans import CHUNK_TISSUES, Scans

SCORED_TISSUES = 100_000


class Delivered:
    """An estimator file, run as its users will run it."""

    def __init__(self, content: bytes, scans: Scans) -> None:
        self._session, self.scans = open_network(content), scans

    def __call__(self, observed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Estimates and sigmas as shares of each range, and misfits, from (B, N + K) observations."""
        scans, problem = self.scans, self.scans.problem
        parts = []
        for chunk in observed.split(CHUNK_TISSUES):
            known = (
                scans.low[scans.unknown :] + chunk[:, problem.acquisitions :] * scans.span[scans.unknown :]
            )
            feed = {"signal": chunk[:, : problem.acquisitions]}
            feed |= dict(zip(problem.named("known"), known.T, strict=True))
            parts.append(self._session.run(None, {name: x.contiguous().numpy() for name, x in feed.items()}))
        estimate, sigma, misfit = (
            torch.cat([torch.from_numpy(x) for x in xs]) for xs in zip(*parts, strict=True)
        )
        low, span = scans.low[: scans.estimated], scans.span[: scans.estimated]
        return (estimate - low) / span, sigma / span, misfit


def percentages(scans: Scans, errors: Tensor) -> dict[str, float]:
    """(P,) errors over range, in percent, by parameter and as their `mean`."""
    names = (*scans.problem.named("estimate"), "mean")
    return dict(zip(names, (100 * torch.cat([errors, errors.mean()[None]])).tolist(), strict=True))


def score(estimator: Delivered, tissues: Tensor, observed: Tensor) -> dict[str, Any]:
    """The error, how well `sigma` predicts it, and how `misfit` responds to scans in reverse order."""
    scans, problem = estimator.scans, estimator.scans.problem
    estimate, sigma, misfit = estimator(observed)
    ratios = (estimate - tissues[:, : scans.estimated]) / sigma
    calibration = {}
    for name, ratio, values in zip(problem.named("estimate"), ratios.T, estimate.T, strict=True):
        fifths = [_rms(fifth) for fifth in ratio[values.argsort()].tensor_split(5)]
        calibration[name] = {"all": _rms(ratio), "lowest_fifth": min(fifths), "highest_fifth": max(fifths)}
    signal, known = observed[:10_000].tensor_split([problem.acquisitions], dim=1)
    reversed_misfit = estimator(torch.cat([signal.flip(1), known], dim=1))[2]
    return {
        "nrmse_percent": percentages(scans, scans.errors(estimate, tissues)),
        "error_over_sigma": calibration,
        "misfit": {
            "rms": _rms(misfit),
            "median": float(misfit.median()),
            "median_reversed": float(reversed_misfit.median()),
        },
    }


def _rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())
