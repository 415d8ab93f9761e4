"""T1 by inversion recovery, as an example of a model of your own."""

import torch
from torch import Tensor

from mrdesign import SignalModel


class InversionRecovery(SignalModel):
    """Each scan recovers for Td after the last 90° readout, inverts, waits for TI and reads the magnitude."""

    parameters = ("t1_s", "efficiency")
    controls = ("ti_s", "td_s")

    readout_s: float = 0.05

    def signal(self, tissue: dict[str, Tensor], scans: dict[str, Tensor]) -> Tensor:
        recovered = 1 - torch.exp(-(self.readout_s + scans["td_s"]) / tissue["t1_s"])
        inverted = -tissue["efficiency"] * recovered
        return (1 + (inverted - 1) * torch.exp(-scans["ti_s"] / tissue["t1_s"])).abs()

    def scan_seconds(self, scans: dict[str, Tensor]) -> Tensor:
        return scans["ti_s"] + scans["td_s"]

    def overhead_seconds(self, acquisitions: int) -> float:
        return (acquisitions + 1) * self.readout_s
