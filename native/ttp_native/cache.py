"""Where compiled code is kept. A damaged file, a full disk or a read-only folder costs only time."""

import atexit
import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _folder() -> Path:
    return Path(os.environ.get("TTPFABRIC_CACHE") or platformdirs.user_cache_dir("ttpfabric"))


@functools.cache
def cache_root() -> Path:
    """The user's cache folder, or one that lasts for this process when that can't be written."""
    root = _folder()
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        root = Path(tempfile.mkdtemp(prefix="ttpfabric-cache-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def content_key(parts: Iterable[bytes]) -> str:
    """A name for whatever is made from exactly these parts."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()[:24]


def load(name: str) -> bytes | None:
    """What was stored under this name, or None if its file is absent or damaged."""
    try:
        stored = (_folder() / name).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def store(name: str, content: bytes) -> None:
    """Keep the content if the disk allows. Renaming makes its file appear whole, however many write it."""
    path = _folder() / name
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def taking_turns(name: str) -> Iterator[None]:
    """Lets in one process at a time, so that those that start together compile the same code only once."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # then nothing can be stored for the others either
            _folder().mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((_folder() / f"{name}.lock").open("a")), fcntl.LOCK_EX)
        yield
