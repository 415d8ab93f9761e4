"""Fitting a LightningModule quietly and repeatably, with checkpoints."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from mrdesign.core.errors import InputError

CHECKPOINT_SECONDS = 10.0


def fit(module: LightningModule, steps: int, device: str = "cpu", checkpoint: Path | None = None) -> None:
    """Train `module` on its own `train_dataloader` until it has taken `steps` steps.

    If `checkpoint`, a .ckpt file, exists, training goes on from it; either way it is kept up to date.
    """
    target = torch.device(device)
    saver = checkpoint and ModelCheckpoint(
        checkpoint.parent,
        checkpoint.stem,
        train_time_interval=timedelta(seconds=CHECKPOINT_SECONDS),
        enable_version_counter=False,
    )
    with quiet("pytorch_lightning", "lightning_fabric"), warnings.catch_warnings():
        # Advice on loaders, workers and GPUs, none of which applies to batches that are simulated whole.
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", message=".*(Checkpoint directory|LeafSpec)")
        trainer = Trainer(
            max_steps=steps,
            accelerator=target.type,
            devices=1 if target.index is None else [target.index],
            # Lightning would take a SLURM allocation of independent workers for one distributed run.
            plugins=[LightningEnvironment()],
            callbacks=[saver] if saver else [],
            enable_checkpointing=bool(saver),
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        resume = checkpoint if checkpoint and checkpoint.exists() else None
        with _interruptible():
            trainer.fit(module, ckpt_path=resume, weights_only=True)


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks."""
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {device} cannot be used here. Choose auto, cpu, cuda or cuda:N."
        ) from error


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Compute on `count` threads. Small networks are fastest on one, and then the same on every machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def quiet(*libraries: str) -> Iterator[None]:
    """Let only the errors of these libraries' loggers through."""
    levels = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Lightning turns Ctrl-C into `SystemExit` and then ignores further ones; callers need neither."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        raise KeyboardInterrupt from None
