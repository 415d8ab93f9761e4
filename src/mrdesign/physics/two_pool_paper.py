"""The GLOAS paper's closed form for two-pool magnetisation transfer (its equations 17 to 23)."""

import math
from collections.abc import Mapping
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from mrdesign.physics.model import Named, SignalModel


def absorption_rate(omega1_squared: Tensor, offset: Tensor, t2_s: Tensor) -> Tensor:
    """Saturation rate of a Lorentzian pool, in 1/s (Henkelman 1993).

    The amplitude and `offset` are in rad/s. All arguments broadcast.
    """
    return omega1_squared * t2_s / (1 + (offset * t2_s).square())


class TwoPoolPaper(SignalModel):
    """Water and a Lorentzian semisolid pool, under continuous saturation.

    It keeps only the slow exchange mode and recovers water with its own T1, so each scan stands alone.
    The constants that the paper leaves out are those of its authors' LOAS release (Kang et al. 2022).
    """

    parameters = ("kmw_hz", "m0m_percent", "t2m_us", "t1w_s", "t1w_over_t2w", "t1m_s", "b1_scale", "b0_ppm")
    controls = ("b1_ut", "offset_ppm", "tsat_s", "td_s")
    defaults: ClassVar[Mapping[str, float]] = {"t1m_s": 1.0, "b1_scale": 1.0, "b0_ppm": 0.0}
    alternatives: ClassVar[Mapping[str, str]] = {"t2w_s": "t1w_over_t2w"}
    limits: ClassVar[Mapping[str, tuple[float, float]]] = {
        "kmw_hz": (0, 1000),
        "m0m_percent": (0, 100),
        "t2m_us": (0.1, 1000),
        "t1w_s": (0.01, 20),
        "t2w_s": (0.001, 5),
        "t1w_over_t2w": (0.5, 500),
        "t1m_s": (0.01, 20),
        "b1_scale": (0, 3),
        "b0_ppm": (-5, 5),
        "b1_ut": (0, 50),
        "offset_ppm": (-1000, 1000),
        "tsat_s": (0, 60),
        "td_s": (0, 60),
    }

    hz_per_ppm: PositiveFloat = 128.0
    hz_per_ut: PositiveFloat = 42.56

    def signal(self, tissue: Named, scans: Named) -> Tensor:
        kmw, t1w = tissue["kmw_hz"], tissue["t1w_s"]
        t2w = tissue["t2w_s"] if "t2w_s" in tissue else t1w / tissue["t1w_over_t2w"]
        kwm = kmw * tissue["m0m_percent"] / 100
        r1w, r1m = 1 / t1w, 1 / tissue["t1m_s"]
        omega1_squared = (scans["b1_ut"] * (2 * math.pi * self.hz_per_ut * tissue["b1_scale"])).square()
        offset = (scans["offset_ppm"] - tissue["b0_ppm"]) * (2 * math.pi * self.hz_per_ppm)

        semisolid_loss = r1m + absorption_rate(omega1_squared, offset, tissue["t2m_us"] * 1e-6)
        alpha = semisolid_loss + kmw
        beta = (r1w + kwm) + absorption_rate(omega1_squared, offset, t2w)
        slow_rate = (torch.sqrt((alpha - beta).square() + 4 * kmw * kwm) - alpha - beta) / 2

        exchange = kwm * t1w
        direct = 1 + omega1_squared / offset.square() * (t1w / t2w)
        steady = (r1m * exchange + alpha) / (exchange * semisolid_loss + alpha * direct)
        recovered = 1 - torch.exp(scans["td_s"] * -r1w)
        return (recovered - steady) * torch.exp(slow_rate * scans["tsat_s"]) + steady

    def scan_seconds(self, scans: Named) -> Tensor:
        return scans["tsat_s"] + scans["td_s"]

    def rf_energy(self, scans: Named) -> Tensor:
        return scans["b1_ut"].square() * scans["tsat_s"]
