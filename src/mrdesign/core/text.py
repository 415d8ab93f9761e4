"""The paths and small text files that users write."""

import os
from pathlib import Path

from mrdesign.core.errors import InputError

MAX_BYTES = 1_000_000


def expand_home(name: str | Path) -> Path:
    """`name` with a leading ~ expanded. Unlike pathlib's way, it takes a name such as ~$lock.req too."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def read_text(path: str | Path) -> str:
    """The file's UTF-8 text, with plain line ends and no byte-order mark."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB. Is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
