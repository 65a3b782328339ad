"""The error for input that cannot be used."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the cause, and the file and line where there is one."""

    def __init__(self, cause: str, path: Path | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)
        self.cause = cause
        self.path = path
        self.line = line

    def __str__(self) -> str:
        if self.path is None:
            return self.cause
        place = f"{self.path}, line {self.line}" if self.line else str(self.path)
        return f"{place}: {self.cause}"


@contextmanager
def located(path: Path, line: int | None = None) -> Iterator[None]:
    """Give this place to any InputError raised inside that has none."""
    try:
        yield
    except InputError as error:
        if error.path is not None:
            raise
        raise InputError(error.cause, path, line) from None


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not known, with the nearest name that is, or else some of them."""
    names = {other.lower(): other for other in known}
    head = f"unknown {what} {shown(name)}"
    if nearest := difflib.get_close_matches(name.lower()[:80], names, n=1):
        return f"{head}; did you mean {names[nearest[0]]!r}?"
    if not names:
        return head
    return f"{head}; choose from {', '.join(list(names.values())[:30])}{', ...' * (len(names) > 30)}"


def shown(text: object) -> str:
    """A user's value as it goes into a message: quoted, escaped and short."""
    quoted = repr(text)
    return quoted if len(quoted) <= 200 else quoted[:197] + "..."
