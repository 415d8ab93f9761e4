"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Method = Annotated[
    str | None,
    Option(
        metavar="NAME", help="gloas (the default), loas, crlb, fixed, or the baselines random and linear."
    ),
]
Problem = Annotated[
    str, Option(metavar="NAME|FILE", help="What to measure: mt, mt-scanner, cest, ivim, ... or a YAML file.")
]
Recipe = Annotated[str, Option(metavar="NAME|FILE", help="How to train: fast, paper, or a YAML file.")]
Acquisitions = Annotated[int | None, Option(metavar="N", help="Number of scans, without S0.")]
Noise = Annotated[
    float | None, Option(metavar="S", help="Noise over S0, and relative noise on the controls.")
]
ControlNoise = Annotated[float | None, Option(metavar="S", help="Relative noise on the controls alone.")]
Schedule = Annotated[Path | None, Option(metavar="FILE", help="The schedule for method fixed.")]
Known = Annotated[
    list[str] | None,
    Option(metavar="NAME=LOW:HIGH", help="A parameter whose map you will supply, and its range. Repeatable."),
]
MaxScanSeconds = Annotated[float | None, Option(metavar="T", help="Budget for the sum of Tsat and Td.")]
MaxRfLoad = Annotated[float | None, Option(metavar="UT2", help="Budget for the mean of B1², in µT².")]
Scanner = Annotated[
    str | None, Option(metavar="NAME|FILE", help="Keep within this scanner's limits, and write schedule.seq.")
]
Seed = Annotated[int, Option(metavar="K", help="The same seed gives the same result.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Change a setting, such as recipe.search.steps=2000. Repeatable."
    ),
]
SearchSet = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as table.rows=50000. Repeatable."),
]
ScannerLimits = Annotated[str, Option(metavar="NAME|FILE", help="The scanner's limits.")]
Surrogate = Annotated[str, Option(metavar="NAME|FILE", help="Settings of the table and the network.")]
Workers = Annotated[int | None, Option(metavar="N", help="Local processes; by default one for each core.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")]
Anatomy = Annotated[
    str | None, Option(metavar="atlas|DIR", help="The head; by default BrainWeb if prepared, else the atlas.")
]
