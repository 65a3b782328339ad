"""New files that take the place of old ones all together, or not at all."""

import errno
import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVarTuple

from ttp_input.errors import InputError

_PREFIX = ".ttpfabric-draft-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_Arguments = TypeVarTuple("_Arguments")


class Draft:
    """A hidden folder inside the real one. Trouble with the disk raises nothing, so that the run goes on."""

    def __init__(self, folder: Path, hidden: Path) -> None:
        self.folder = folder
        #: Where the new files are written.
        self.path = hidden / "new"
        self._failure: str | None = None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    @property
    def errors(self) -> list[str]:
        text = f"nothing was saved in {self.folder}, which holds what it held before: {self._failure}"
        return [text] * self.has_failed

    def fail(self, cause: str) -> None:
        self._failure = self._failure or cause
        shutil.rmtree(self.path, ignore_errors=True)

    def write(self, function: Callable[[*_Arguments], object], *arguments: *_Arguments) -> None:
        """Call a function that writes files, unless an earlier one has failed."""
        if not self.has_failed:
            try:
                function(*arguments)
            except OSError as error:
                self.fail(error.strerror or str(error))


@contextmanager
def drafting(folder: Path, outdated: Callable[[Path], Iterable[Path]]) -> Iterator[Draft]:
    """On leaving, the draft's files replace those that `outdated` finds in the folder. All others stay."""
    hidden = folder / f"{_PREFIX}{secrets.token_hex(8)}"
    draft = Draft(folder, hidden)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with _locked(folder):
                _remove_abandoned(folder)
                stack.callback(shutil.rmtree, hidden, ignore_errors=True)
                draft.path.mkdir(parents=True)
                stack.enter_context(_locked(hidden))
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise InputError(f"cannot write results there: {error.strerror}", folder) from None
            draft.fail(os.strerror(error.errno))
        yield draft
        draft.write(_publish, draft.path, folder, hidden / "old", outdated)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[bool]:
    """Tells whether it got the lock. Some network file systems give none."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        is_held = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
            is_held = True
        yield is_held
    finally:
        os.close(descriptor)


def _remove_abandoned(folder: Path) -> None:
    """The drafts of commands that were killed."""
    for hidden in folder.glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(hidden, fcntl.LOCK_NB) as is_abandoned:
            if is_abandoned:
                shutil.rmtree(hidden)


def _publish(new: Path, folder: Path, old: Path, outdated: Callable[[Path], Iterable[Path]]) -> None:
    """All old files leave before a new one comes, so the folder never holds some of each."""
    arriving = {path: folder / path.relative_to(new) for path in new.rglob("*") if path.is_file()}
    old.mkdir()
    with _locked(folder):
        leaving = [path for path in {*outdated(folder), *arriving.values()} if os.path.lexists(path)]
        if in_the_way := [path for path in leaving if path.is_dir()]:
            raise IsADirectoryError(errno.EISDIR, f"{in_the_way[0]} is a folder")
        moves = [(path, old / str(number)) for number, path in enumerate(leaving)] + list(arriving.items())
        try:
            with ExitStack() as undo:
                for source, target in moves:
                    target.parent.mkdir(exist_ok=True)
                    source.rename(target)
                    undo.callback(target.rename, source)
                undo.pop_all()
        finally:
            for parent in {path.parent for path in (*leaving, *arriving.values())} - {folder}:
                with suppress(OSError):  # it holds files
                    parent.rmdir()
