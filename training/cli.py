"""What the command lines share."""

import sys
from collections.abc import Callable, Collection, Sequence

import typer

from training.errors import UserError


def run(command: Callable[..., None]) -> None:
    """Runs a typer command. A user's mistake ends it with one line and a non-zero status."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
    except (UserError, OSError) as error:
        message = str(error)
    sys.exit(f"error: {' '.join(message.splitlines())}")


def check_known(option: str, names: Sequence[str], known: Collection[str]) -> None:
    """Refuses a name that is not among those known."""
    if unknown := [name for name in names if name not in known]:
        raise UserError(f"{option} must be one of {', '.join(known)}, got {unknown[0]!r}")
