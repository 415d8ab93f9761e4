"""What the learner needs of a method."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from mrdesign.schedules.grid import Grid


class Method(nn.Module, ABC):
    """The learnable form of S schedules, one for each start."""

    @abstractmethod
    def sample(self, step: int, generator: torch.Generator) -> Tensor:
        """The controls to scan with at this step, (S, M, N), with gradients to the method's parameters."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The method's parameters with their learning rates, as an optimiser takes them."""
        return []

    def curves(self, step: int) -> dict[str, float]:
        """Quantities to record as training goes."""
        return {}


class GridMethod(Method):
    """A method that searches, and whose schedule is delivered on the control grid."""

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid = grid

    @abstractmethod
    def positions(self) -> Tensor:
        """The schedules as they stand, (S, M, N), from 0 to 1 over each control's range."""

    @abstractmethod
    def move_to(self, positions: Tensor) -> None:
        """Go on from these positions."""

    def can_move(self) -> bool:
        """Whether the schedules have definite positions yet."""
        return True

    def probabilities(self) -> Tensor | None:
        """Each candidate's probability, (S, M, N, candidates), if the method has such."""
        return None
