"""What a training stage minimises."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from mrdesign.schedules.scans import Draw, Scans


class Objective(nn.Module, ABC):
    """Judges S schedules on one draw of tissues. Its own parameters, if any, are trained with them."""

    def __init__(self, scans: Scans, squared: bool = False) -> None:
        super().__init__()
        self.scans, self.squared = scans, squared

    @abstractmethod
    def errors(self, controls: Tensor, draw: Draw) -> Tensor:
        """The RMSE over range of each estimated parameter, (S, P)."""

    def forward(self, controls: Tensor, draw: Draw) -> tuple[Tensor, Tensor]:
        """The loss and the mean nRMSE of each schedule, both (S,)."""
        errors = self.errors(controls, draw)
        return (errors.square() if self.squared else errors) @ self.scans.weights, errors.detach().mean(-1)
