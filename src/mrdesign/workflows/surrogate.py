"""`mrdesign surrogate`: the training table and the surrogate, each built once and then cached."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from mrdesign.anatomy import load_anatomy
from mrdesign.core.cache import cached_folder, fingerprint
from mrdesign.core.errors import InputError, did_you_mean
from mrdesign.core.output import check_output, file_hash, result_folder, write_json
from mrdesign.core.progress import progress_bar
from mrdesign.formats.scanner import load_scanner
from mrdesign.formats.search import OptimiserSettings, SurrogateSettings, TableSettings
from mrdesign.formats.settings import Overrides, assignments, read_draft
from mrdesign.sequences import sampling
from mrdesign.sequences.search.surrogate import DENSITY_FILE, NETWORK_FILE, Surrogate
from mrdesign.sequences.search.table import Table, TableJob, simulate_rows
from mrdesign.sequences.simulator import Simulator
from mrdesign.workflows.jobs import run_jobs

TABLE_FILE, TABLE_KEY_FILE = "table.npz", "table.key"
SURROGATE_FILES = (NETWORK_FILE, DENSITY_FILE, "config.yaml", "metrics.json", "report.html")
_ROWS_PER_JOB = 200

SettingsT = TypeVar("SettingsT", bound=BaseModel)


@dataclass(frozen=True)
class Built:
    """Where the files are, and the surrogate's held-out R² by group and metric, if one was asked for."""

    folder: Path
    r_squared: dict[str, dict[str, float]]


def surrogate(
    *,
    out: str | Path | None = None,
    scanner: str | Path = "default",
    anatomy: str | Path | None = None,
    surrogate: str | Path = "default",
    set: Overrides = None,
    table: str | Path | None = None,
    table_only: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
) -> Built:
    """Build the table and the surrogate unless they are cached, and copy the last of them to `out`.

    `table` is the folder of an earlier `table_only` call, which saves simulating the table again.
    """
    settings = read_surrogate_settings(surrogate, set)
    names = (TABLE_FILE, TABLE_KEY_FILE) if table_only else SURROGATE_FILES
    if out is not None:
        check_output(Path(out), "surrogate", names)
    simulator = load_simulator(scanner, anatomy)
    folder = _table_folder(simulator, settings.table, workers, cluster, Path(table) if table else None)
    r_squared = {}
    if not table_only:
        folder = _surrogate_folder(simulator, settings, Table.load(folder / TABLE_FILE))
        r_squared = json.loads((folder / "metrics.json").read_text())["r_squared"]
    if out is None:
        return Built(folder, r_squared)
    with result_folder(Path(out), "surrogate") as draft:
        for name in names:
            shutil.copyfile(folder / name, draft / name)
    return Built(Path(out), r_squared)


def load_simulator(scanner: str | Path = "default", anatomy: str | Path | None = None) -> Simulator:
    """The simulator for a scanner preset or file."""
    return Simulator(load_scanner(scanner), load_anatomy(anatomy))


def read_surrogate_settings(name: str | Path = "default", overrides: Overrides = None) -> SurrogateSettings:
    """A surrogate preset or file, with the overrides that start with `table.` or `network.`."""
    return _read(SurrogateSettings, "surrogate", name, overrides)


def read_optimiser_settings(name: str | Path = "default", overrides: Overrides = None) -> OptimiserSettings:
    """An optimiser preset or file, with the overrides that start with `genetic.` or `refinement.`."""
    return _read(OptimiserSettings, "optimiser", name, overrides)


def _read(cls: type[SettingsT], kind: str, name: str | Path, overrides: Overrides) -> SettingsT:
    draft, sections = (
        read_draft(kind, name),
        [*SurrogateSettings.model_fields, *OptimiserSettings.model_fields],
    )
    for key, value in assignments(overrides).items():
        section = key.partition(".")[0]
        if section not in sections:
            raise InputError(f"--set {key}: unknown section '{section}'. {did_you_mean(section, sections)}")
        if section in cls.model_fields:
            draft.set(key, value, "--set")
    return draft.validate(cls)


def cached_table(
    simulator: Simulator, settings: TableSettings, workers: int | None = None, cluster: str | None = None
) -> Table:
    """The whole table for this scanner, anatomy and simulator."""
    return Table.load(_table_folder(simulator, settings, workers, cluster) / TABLE_FILE)


def cached_surrogate(
    simulator: Simulator,
    settings: SurrogateSettings,
    workers: int | None = None,
    cluster: str | None = None,
) -> Surrogate:
    """The surrogate for this scanner, anatomy and simulator."""
    return surrogate_of(simulator, settings, cached_table(simulator, settings.table, workers, cluster))


def surrogate_of(
    simulator: Simulator, settings: SurrogateSettings, table: Table, variant: str = ""
) -> Surrogate:
    """The cached surrogate of `table`. `variant` says how that differs from the table of `settings`."""
    folder = _surrogate_folder(simulator, settings, table, variant)
    return Surrogate.load(folder, table.split(settings.table.held_out_share)[0])


def _code(*modules: str) -> list[str]:
    """Hashes of these modules of `mrdesign.sequences`, so that what older code built is never reused."""
    return [file_hash(Path(sampling.__file__).parent / f"{module}.py") for module in modules]


def _table_key(simulator: Simulator, settings: TableSettings) -> str:
    code = _code("sampling", "search/space", "search/columns", "search/table")
    return fingerprint(simulator.fingerprint, settings.rows, settings.seed, code)


def _table_folder(
    simulator: Simulator,
    settings: TableSettings,
    workers: int | None,
    cluster: str | None,
    given: Path | None = None,
) -> Path:
    key = _table_key(simulator, settings)
    if given and (given / TABLE_KEY_FILE).read_text() != key:
        raise InputError(
            f"The table in {given} was made with another scanner, anatomy, simulator or size. "
            "Leave out --table, and a new one is simulated."
        )

    def build(folder: Path) -> None:
        (folder / TABLE_KEY_FILE).write_text(key)
        if given:
            shutil.copyfile(given / TABLE_FILE, folder / TABLE_FILE)
            return
        print(
            f"Simulating {settings.rows:,} sequences for the surrogate, once for this scanner.",
            file=sys.stderr,
        )
        starts = range(0, settings.rows, _ROWS_PER_JOB)
        jobs = [
            TableJob(simulator, settings.seed, range(at, min(at + _ROWS_PER_JOB, settings.rows)))
            for at in starts
        ]
        parts: dict[int, Table] = {}
        with progress_bar("Training table") as progress:
            progress(0, settings.rows)
            for index, part in run_jobs(simulate_rows, jobs, workers, cluster):
                parts[index] = part
                progress(sum(map(len, parts.values())), settings.rows)
        Table.join([parts[index] for index in range(len(jobs))]).save(folder / TABLE_FILE)

    return cached_folder("table", key, build)


def _surrogate_folder(
    simulator: Simulator, settings: SurrogateSettings, table: Table, variant: str = ""
) -> Path:
    def build(folder: Path) -> None:
        # Imported here, since a search with a cached surrogate needs neither torch nor these figures.
        from mrdesign.report.surrogate import write_surrogate_report
        from mrdesign.sequences.search.training import SurrogateJob, train_surrogate
        from mrdesign.workflows.tracking import tracked_run

        params = settings.model_dump() | {
            "scanner": simulator.scanner.model_dump(),
            "anatomy": simulator.anatomy.name,
        }
        job = SurrogateJob(settings.network, *table.split(settings.table.held_out_share))
        with tracked_run("surrogate", variant or "surrogate", params) as run:
            with progress_bar("Surrogate") as progress:
                result = train_surrogate(job, progress)
            metrics = {"r_squared": result.r_squared, "train_seconds": result.seconds}
            result.surrogate.save(folder)
            (folder / "config.yaml").write_text(settings.to_yaml())
            write_json(folder / "metrics.json", metrics)
            write_surrogate_report(
                folder / "report.html", result.surrogate, job.held_out, simulator.anatomy.name
            )
            run.log_metrics(metrics)
            run.log_curves(result.curves)
            run.log_files(folder)
            run.log_onnx_model(result.surrogate.network, "surrogate")

    code = _code("search/features", "search/textbook", "search/training", "search/soap", "search/density")
    key = fingerprint(_table_key(simulator, settings.table), settings.model_dump(), variant, code)
    return cached_folder("surrogate", key, build)
