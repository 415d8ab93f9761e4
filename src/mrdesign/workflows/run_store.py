"""The MLflow store: `MLFLOW_TRACKING_URI`, or else SQLite and artifacts in `mlruns/`."""

import logging
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mrdesign.core.errors import InputError

# MLflow stores absolute artifact locations in these columns.
_LOCATIONS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


@dataclass(frozen=True)
class RunStore:
    """An open store. `folder` is None if it is not our own `mlruns/`."""

    uri: str
    client: MlflowClient
    folder: Path | None

    def experiment_id(self, name: str) -> str:
        """The experiment called `name`, made or restored if need be."""
        if self.client.get_experiment_by_name(name) is None:
            location = (self.folder / "artifacts" / name).as_uri() if self.folder else None
            try:
                return str(self.client.create_experiment(name, location, _CLASSIC_VIEW))
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment = self.client.get_experiment_by_name(name)
        assert experiment is not None
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    @contextmanager
    def running(self, run_id: str) -> Iterator[None]:
        """Hold a lock for the run, so that a later command can tell if its process was killed outright."""
        if self.folder is None:
            yield
            return
        marker = self.folder / "running" / run_id
        with FileLock(marker):
            yield
        marker.unlink(missing_ok=True)


# Makes the UI open on the table of runs, not on its pages for language models.
_CLASSIC_VIEW = {"mlflow.experimentKind": "custom_model_development"}


def open_store() -> RunStore:
    """Open the store, creating it on first use and mending it if its folder has moved."""
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        try:
            return RunStore(uri, MlflowClient(uri, uri), None)
        except MlflowException as error:
            raise InputError(f"MLFLOW_TRACKING_URI cannot be used: {error.message}") from error
    folder = Path("mlruns").resolve()
    database = folder / "mlflow.db"
    (folder / "running").mkdir(parents=True, exist_ok=True)
    # Two processes that create the store at once corrupt it.
    with FileLock(folder / "store.lock"):
        if not database.exists():
            with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
                draft = Path(scratch) / database.name
                MlflowClient(_uri(draft), _uri(draft)).search_registered_models()
                draft.rename(database)
        _follow_move(database)
        store = RunStore(_uri(database), MlflowClient(_uri(database), _uri(database)), folder)
        _mark_killed_runs(store, folder)
    return store


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix(), safe='/: ')}"


def _follow_move(database: Path) -> None:
    """Point artifact locations that lie in the store's former folder at its present one."""
    here = database.parent.as_uri()
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        experiments = connection.execute("SELECT name, artifact_location FROM experiments").fetchall()
        homes = {
            location.removesuffix(f"/artifacts/{name}")
            for name, location in experiments
            if location.endswith(f"/mlruns/artifacts/{name}")
        }
        for former in homes - {here}:
            for table, column in _LOCATIONS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:former) + 1) "
                    f"WHERE instr({column}, :former) = 1",
                    {"here": f"{here}/artifacts/", "former": f"{former}/artifacts/"},
                )


def _mark_killed_runs(store: RunStore, folder: Path) -> None:
    for marker in (folder / "running").iterdir():
        with suppress(Timeout), FileLock(marker, timeout=0):
            with suppress(MlflowException):  # the user may have deleted the run
                if store.client.get_run(marker.name).info.status == "RUNNING":
                    store.client.set_terminated(marker.name, "KILLED")
            marker.unlink(missing_ok=True)
