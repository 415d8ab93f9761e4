"""Errors that users can mend, and the exit status of each."""

import difflib
from collections.abc import Iterable


class MrdesignError(Exception):
    """A failure whose message is all that the user needs."""

    exit_status = 1


class InputError(MrdesignError, ValueError):
    """Bad input. The message names the file, the place and the mend."""

    exit_status = 2


class InfeasibleError(MrdesignError):
    """The input is well formed, but the request or budget cannot be met."""

    exit_status = 3


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or else all of them."""
    names = list(choices)
    nearest = difflib.get_close_matches(word[:100].lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
