"""A schedule that is given, and the two baselines that are not learned."""

import torch
from torch import Tensor

from mrdesign.schedules.grid import Grid
from mrdesign.schedules.methods.base import Method


class Fixed(Method):
    """Scans with the same (1, M, N) controls at every step, whether or not they lie on the grid."""

    controls: Tensor

    def __init__(self, controls: Tensor) -> None:
        super().__init__()
        self.register_buffer("controls", controls)

    def sample(self, step: int, generator: torch.Generator) -> Tensor:
        return self.controls


def random_candidates(grid: Grid, generator: torch.Generator) -> Tensor:
    """(M, N) indices, with every candidate equally likely."""
    return (torch.rand(grid.shape, generator=generator) * (grid.last + 1)).long().minimum(grid.last)


def linear_candidates(grid: Grid) -> Tensor:
    """(M, N) indices that raise every control evenly over its range, scan by scan."""
    return grid.nearest(torch.linspace(0, 1, grid.shape[1]))
