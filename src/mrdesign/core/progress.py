"""Progress: long work calls a plain function, and only workflows turn it into a bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

# Called with the units of work done so far, and their total.
Progress = Callable[[int, int], None]


# Called now and then with a step and the loss there. It may raise, which stops the work.
Watch = Callable[[int, float], None]


def no_progress(done: int, total: int) -> None:
    """Report nothing."""


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Yield a `Progress` that draws a bar, if standard error is a terminal."""
    with tqdm(desc=label, disable=None, leave=False, dynamic_ncols=True) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report
