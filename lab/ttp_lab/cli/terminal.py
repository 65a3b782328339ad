"""Where text for people goes. It imports nothing of the simulator, so that small commands start quickly."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


def console(stderr: bool = False) -> Console:
    """Users' names pass through it, so it reads no markup. A pipe or a file gets whole lines."""
    width = None if Console(stderr=stderr).is_terminal else 250
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def progress_bar() -> Progress:
    """On standard error, and only if that is a terminal."""
    errors = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(
        *columns, TimeElapsedColumn(), console=errors, transient=True, disable=not errors.is_terminal
    )
