"""`mrdesign study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from mrdesign.cli import options


def command(
    context: Context,
    kind: Annotated[str, Argument(metavar="schedules|sequences", help="Which paper's study.")],
    seeds: Annotated[
        int | None, Option(metavar="N", help="Seeds for each cell; the papers have ten.")
    ] = None,
    plan: Annotated[str | None, Option(metavar="NAME|FILE", help="Schedules: another plan of runs.")] = None,
    arm: Annotated[
        list[str] | None, Option(metavar="NAME", help="Schedules: only this arm of the plan. Repeatable.")
    ] = None,
    set: options.Set = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default results/study-KIND.")] = None,
) -> None:
    """Repeat a paper's study, with its tables and figures. It resumes if stopped."""
    from mrdesign.workflows.study import study

    print(f"Open {study(**context.params) / 'report.html'}")
