"""`mrdesign ui`."""

from typing import Annotated

import typer


def command(port: Annotated[int, typer.Option(min=1, max=65535, help="Port on loopback.")] = 5000) -> None:
    """Show the runs side by side in MLflow."""
    from mrdesign.workflows.ui import ui

    ui(port)
