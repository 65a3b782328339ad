"""Where text for people goes. It imports nothing of the simulator, so that small commands start quickly."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    Task,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.text import Text

#: The least time between two lines of progress in a pipe, and before the first.
LINE_INTERVAL_S = 10.0
_RATE_WINDOW_S = 3600


def console(stderr: bool = False) -> Console:
    """Users' names pass through it, so it reads no markup. A pipe or a file gets whole lines."""
    width = None if Console(stderr=stderr).is_terminal else 250
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


class _TimeLeft(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_time_left(task))


def _time_left(task: Task) -> str:
    """Empty until there is a rate to go by."""
    if not (seconds := task.time_remaining):
        return ""
    count, unit = (
        (seconds, "s")
        if seconds < 100
        else (seconds / 60, "min")
        if seconds < 6000
        else (seconds / 3600, "h")
    )
    return f"about {count:.0f} {unit} left"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On standard error. Where that is no terminal, the bar is disabled, and a long task gets lines."""
    errors = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        _TimeLeft(),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
        speed_estimate_period=_RATE_WINDOW_S,
    )
    is_over = threading.Event()
    lines = threading.Thread(target=_print_lines, args=(bar, is_over), daemon=True)
    with bar:
        if bar.disable:
            lines.start()
        try:
            yield bar
        finally:
            is_over.set()
            if bar.disable:
                lines.join()


def _print_lines(bar: Progress, is_over: threading.Event) -> None:
    """They thin out, so that a run of hours does not flood a log."""
    waited_s = 0.0
    while not is_over.wait(wait_s := max(LINE_INTERVAL_S, waited_s / 10)):
        waited_s += wait_s
        for task in bar.tasks:
            parts = task.description, f"{task.percentage:.0f}%" * (task.completed > 0), _time_left(task)
            bar.console.print(", ".join(filter(None, parts)), soft_wrap=True)
