"""Text files as people save them: any line ending, UTF-8 or UTF-16, with or without a byte order mark."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ttp_input.errors import InputError

MAX_FILE_BYTES = 256_000_000
_PART_CHARACTERS = 1 << 16
_SEPARATORS = ',;|"'


class Row(NamedTuple):
    line: int
    words: list[str]


def read_text(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> str:
    too_large = InputError(f"the file is over the limit of {limit_bytes // 10**6} MB", path)
    try:
        if path.stat().st_size > limit_bytes:
            raise too_large
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)  # a pipe has no size to ask for
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", path) from None
    if len(data) > limit_bytes:
        raise too_large
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A comment in another encoding must not stop the file from being read.
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("this is not a text file", path)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def rows(text: str) -> Iterator[Row]:
    """The words of each line that has any, without `#` comments."""
    split = _cells if any(mark in text for mark in _SEPARATORS) else str.split
    for line, content in enumerate(_lines(text), 1):
        if words := split(content.partition("#")[0]):
            yield Row(line, words)


def _cells(content: str) -> list[str]:
    """The words of a line that a spreadsheet may have saved.

    Where something else parts the numbers, a comma between digits stays in its word, as in `1,000 0,5`.
    """
    has_other_separator = re.search(r'\w[\s;|]+[\w.]|"', content)
    return re.findall(r'(?:[^\s,;|"]|(?<=\d),(?=\d))+' if has_other_separator else r"[^\s,;|]+", content)


def _lines(text: str) -> Iterator[str]:
    """Split a part at a time, so that reading a large file's first line costs no copy of the rest."""
    start = 0
    while (end := text.find("\n", start + _PART_CHARACTERS)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")
