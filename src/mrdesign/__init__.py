"""Design MRI acquisition schedules and sequences.

Each command is also a function here, such as `mrdesign.train`, imported on first use.
"""

import importlib
import os
from typing import Any

__version__ = "0.1.0"

# This program sees patient images, so the telemetry of its dependencies is off before any is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_MODULE_OF = {
    "InfeasibleError": "core.errors",
    "InputError": "core.errors",
    "SignalModel": "physics.model",
    "brainweb": "workflows.brainweb",
    "map": "workflows.map",
    "phantom": "workflows.phantom",
    "register": "workflows.registry",
    "score": "workflows.score",
    "study": "workflows.study",
    "tissues": "workflows.tissues",
    "train": "workflows.train",
    "tune": "workflows.tune",
    "ui": "workflows.ui",
    "sequence": "workflows.sequence",
    "simulate": "workflows.simulate",
    "surrogate": "workflows.surrogate",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'mrdesign' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mrdesign.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)
