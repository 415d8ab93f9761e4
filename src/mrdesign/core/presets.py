"""Finding a preset by its name, or a user's file by its path."""

import os
from pathlib import Path

from mrdesign.core.errors import InputError, did_you_mean
from mrdesign.core.text import expand_home

_PACKAGE = Path(__file__).parents[1]
_CHECKOUT = _PACKAGE.parents[1]
# The wheel carries conf/ inside the package; a checkout keeps it beside src/.
CONF = _CHECKOUT / "conf" if _PACKAGE.parent.name == "src" else _PACKAGE / "conf"


def presets(kind: str) -> dict[str, Path]:
    """The presets of one kind, such as "problem", by name."""
    return {path.stem: path for path in sorted((CONF / f"{kind}s").glob("*.*"))}


def find_preset(kind: str, name: str | Path, beside: Path = Path()) -> Path:
    """The preset called `name`, or else the file at that path, which may be relative to `beside`."""
    known = presets(kind)
    if isinstance(name, str) and name.lower() in known:
        return known[name.lower()]
    path = beside / expand_home(name)
    if os.path.isfile(path):  # noqa: PTH113  (pathlib's raises on a name that is too long)
        return path
    raise InputError(f"There is no {kind} preset or file '{name}'. {did_you_mean(path.stem, known)}")
