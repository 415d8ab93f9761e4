"""`mrdesign brainweb`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    subject: Annotated[int, typer.Option(help="BrainWeb's subject: 4, 5, 6, 18, 20, 38 or 41 to 54.")] = 4,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write here, and leave the default head as it is.")
    ] = None,
) -> None:
    """Prepare a BrainWeb head, from BRAINWEB_DIR or by download."""
    from mrdesign.workflows.brainweb import brainweb

    head = brainweb(subject, out)
    print(f"{head.name} is ready in {head.folder}.")
    if out is None:
        print("Reports, phantoms and simulations now use it in place of the built-in atlas.")
    print(f"Please cite {head.credit}")
