"""The one LightningModule, which trains every method in every stage."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from mrdesign.core.errors import InputError
from mrdesign.core.progress import Progress, no_progress
from mrdesign.formats.recipe import Stage
from mrdesign.learning.network import seeded
from mrdesign.schedules.budget import Penalty
from mrdesign.schedules.exchange import exchange_scans
from mrdesign.schedules.methods.base import GridMethod, Method
from mrdesign.schedules.objective import Objective
from mrdesign.schedules.scans import Draw
from mrdesign.schedules.tissues import shuffled_batches

_CURVE_POINTS = 100
_SNAPSHOTS = 25
_STEPS_BETWEEN_EXCHANGES = 25
# After this share of the steps, the schedule is left to settle.
_LAST_EXCHANGE = 0.85


class ScheduleLearner(LightningModule):
    """Minimises an objective over its own parameters and those of a method.

    Each step's random numbers depend only on the seed, the stage's name and the step, so a resumed run
    ends exactly as an unbroken one.
    """

    def __init__(
        self,
        name: str,
        method: Method,
        objective: Objective,
        stage: Stage,
        seed: int,
        penalty: Penalty | None = None,
        exchanges: int = 0,
        tissues: Tensor | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """`tissues` is a finite set to train on, in place of fresh ones at every step."""
        super().__init__()
        self.name, self.method, self.objective, self.stage, self.seed = name, method, objective, stage, seed
        self.penalty, self.exchanges, self.tissues, self.progress = penalty, exchanges, tissues, progress
        self.curves: dict[str, dict[int, float]] = {}
        self.probabilities: dict[int, Tensor] = {}
        self.seconds = self.resumed_seconds = 0.0
        self._recent: list[Tensor] = []

    def train_dataloader(self) -> Iterator[Draw]:
        """Whole batches, from whichever step training starts or resumes at."""
        first, size = self.trainer.global_step, self.stage.batch_size
        batches: Iterator[int | Tensor] = (
            itertools.repeat(size)
            if self.tissues is None
            else shuffled_batches(self.tissues, size, first, self.seed)
        )
        for step, tissues in enumerate(batches, first):
            yield self.objective.scans.draw(tissues, seeded(self.seed, self.name, step))

    def training_step(self, draw: Draw, batch_index: int) -> Tensor:
        step = self.global_step
        self._exchange(step)
        self._snapshot(step)
        controls = self.method.sample(step, seeded(self.seed, self.name, step, "method"))
        loss, nrmse = self.objective(controls, draw)
        if self.penalty is not None:
            loss = loss + loss.detach() * self.penalty.step(controls)
        total: Tensor = loss.sum()
        if not total.isfinite():
            raise InputError(
                f"The loss became {total.item()} at step {step} of the {self.name} stage. Lower the recipe's "
                "learning rates, or check that the model and its gradient are finite over the problem's ranges."
            )
        self._record(step + 1, torch.stack([loss.detach(), nrmse]))
        return total

    def configure_optimizers(self) -> OptimizerLRScheduler:
        stage = self.stage
        trainable = [parameter for parameter in self.objective.parameters() if parameter.requires_grad]
        groups = [{"params": trainable}, *self.method.parameter_groups()]
        optimiser = torch.optim.Adam(groups, stage.learning_rate, (0.9, stage.beta2), fused=True)

        def share(step: int) -> float:
            decaying = max(stage.decay_share * stage.steps, 1)
            return min(1, (step + 1) / (stage.warm_up_steps + 1), (stage.steps - step) / decaying)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, share)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_start(self) -> None:
        self._began = time.perf_counter() - self.seconds

    def on_train_end(self) -> None:
        self._snapshot(self.stage.steps)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = (self.curves, self.probabilities, self.seconds, self._recent)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves, self.probabilities, self.seconds, recent = checkpoint["history"]
        self._recent, self.resumed_seconds = list(recent), self.seconds

    def _exchange(self, step: int) -> None:
        method = self.method
        is_due = step % _STEPS_BETWEEN_EXCHANGES == 0 and 0 < step < _LAST_EXCHANGE * self.stage.steps
        if self.exchanges and is_due and isinstance(method, GridMethod) and method.can_move():
            generator = seeded(self.seed, self.name, step, "exchange")

            def cost(positions: Tensor, start: int, tissues: int) -> Tensor:
                controls = method.grid.values(positions)
                loss: Tensor = self.objective(controls, self.objective.scans.draw(tissues, generator))[0]
                if self.penalty is not None:
                    loss = loss * self.penalty(controls, self.penalty.multipliers[start]).exp()
                return loss

            method.move_to(exchange_scans(method.positions(), self.exchanges, cost, generator))

    def _snapshot(self, step: int) -> None:
        is_due = step % max(self.stage.steps // _SNAPSHOTS, 1) == 0 or step == self.stage.steps
        if is_due and isinstance(self.method, GridMethod):
            probabilities = self.method.probabilities()
            if probabilities is not None:
                self.probabilities[step] = probabilities.half().cpu()

    def _record(self, done: int, scores: Tensor) -> None:
        """Now and then, note the mean loss and nRMSE since the last time, for the start that is ahead."""
        self._recent.append(scores.cpu())
        self.seconds = time.perf_counter() - self._began
        self.progress(done, self.stage.steps)
        if done % max(self.stage.steps // _CURVE_POINTS, 1) == 0 or done == self.stage.steps:
            losses, nrmses = torch.stack(self._recent).mean(0)
            best = losses.argmin()
            point = {"loss": float(losses[best]), "nrmse_percent": 100 * float(nrmses[best])}
            for key, value in (point | {"seconds": self.seconds} | self.method.curves(done - 1)).items():
                self.curves.setdefault(key, {})[done] = value
            self._recent.clear()
