"""`mrdesign tune`."""

from pathlib import Path
from typing import Annotated

import typer

from mrdesign.cli import options


def command(
    context: typer.Context,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="gloas (the default), loas, crlb, fixed or surrogate.")
    ] = None,
    problem: options.Problem = "mt",
    recipe: options.Recipe = "fast",
    acquisitions: options.Acquisitions = None,
    noise: options.Noise = None,
    control_noise: options.ControlNoise = None,
    schedule: options.Schedule = None,
    known: options.Known = None,
    max_scan_seconds: options.MaxScanSeconds = None,
    max_rf_load: options.MaxRfLoad = None,
    scanner: options.Scanner = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    set: options.Set = None,
    trials: Annotated[
        int, typer.Option(metavar="N", help="Trials in all, with those of earlier calls.")
    ] = 30,
    space: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="What to vary; by default the method's own space.")
    ] = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default results/tune-METHOD.")] = None,
) -> None:
    """Tune a method's recipe, or the sequence surrogate, with Optuna."""
    from mrdesign.workflows.tune import tune

    tuned = tune(**context.params)
    print(f"Best {tuned.measure.replace('_', ' ')}: {tuned.score:.4g}, with")
    for key, value in tuned.best.items():
        print(f"  {key}: {value:.4g}")
    print(f"Wrote {tuned.file}, for --{tuned.file.stem}; open {tuned.file.parent / 'report.html'}")
