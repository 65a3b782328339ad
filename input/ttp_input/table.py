"""Named values from a TOML file, a spec string or Python, with errors that say where they came from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ttp_input import units
from ttp_input.errors import InputError, shown, unknown
from ttp_input.text import read_text

if TYPE_CHECKING:
    from ttp_input.places import Keys

FORMAT_VERSION = 1
MAX_TOML_BYTES = 16_000_000
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")

Parser = Callable[[Any], Any]


@dataclass(frozen=True)
class Relative:
    """A parser for values that may be paths. It is also given the folder where they start."""

    parse: Callable[[Any, Path], Any]


class Source(NamedTuple):
    path: Path
    text: str


def _plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


class Table:
    """Keys are matched without regard to letter case, and `-` is `_`."""

    def __init__(self, values: Mapping[str, Any], source: Source | None = None, keys: Keys = ()) -> None:
        self._source, self._keys = source, keys
        self._spelling = {_plain(key): key for key in values}
        self.values = {plain: values[key] for plain, key in self._spelling.items()}
        for key in values if len(self.values) < len(values) else ():
            if self._spelling[_plain(key)] != key:
                raise self.error(f"{shown(key)} is given twice", _plain(key))

    def __contains__(self, key: str) -> bool:
        return key in self.values

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._source.path.parent if self._source else Path()

    def error(self, cause: str, key: str | None = None) -> InputError:
        if self._source is None:
            return InputError(cause)
        from ttp_input.places import line_of

        keys = (*self._keys, self._spelling[key]) if key in self._spelling else self._keys
        return InputError(cause, self._source.path, line_of(self._source.text, keys))

    @contextmanager
    def blamed(self, key: str | None = None) -> Iterator[None]:
        """Put any InputError that has no place yet down to this key, or to the whole table."""
        try:
            yield
        except InputError as error:
            raise self._placed(error, key) from None

    def _placed(self, error: InputError, key: str | None) -> InputError:
        return error if error.path else self.error(f"{key}: {error.cause}" if key else error.cause, key)

    def changed(self, values: Mapping[str, Any]) -> Table:
        """The same table, with these values in place of its own."""
        own = {self._spelling[key]: value for key, value in self.values.items() if key not in values}
        return Table({**own, **values}, self._source, self._keys)

    def allow(self, known: Iterable[str]) -> None:
        known = list(known)
        for key in self.values:
            if key not in known:
                raise self.error(unknown("key", self._spelling[key], known), key)

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self.values:
                raise self.error(f"{key!r} is missing")

    def read(self, parsers: Mapping[str, Parser | Relative]) -> dict[str, Any]:
        """The parsed values of those keys that are present."""
        parsed = {}
        for key, value in self.values.items():
            if parser := parsers.get(key):
                try:
                    parsed[key] = (
                        parser.parse(value, self.folder) if isinstance(parser, Relative) else parser(value)
                    )
                except InputError as error:
                    raise self._placed(error, key) from None
        return parsed

    def get(self, key: str, parser: Parser, default: Any = None) -> Any:
        return self.read({key: parser}).get(key, default)

    def table(self, key: str) -> Table:
        values = self.values.get(key, {})
        if not isinstance(values, Mapping):
            raise self.error(f"{key} must be a table, written [{key}]", key)
        return Table(values, self._source, (*self._keys, self._spelling.get(key, key)))

    def tables(self, key: str) -> list[Table]:
        values = self.values.get(key, [])
        if not isinstance(values, list) or not all(isinstance(value, Mapping) for value in values):
            raise self.error(f"{key} must be a list of tables, each written [[{key}]]", key)
        return [
            Table(value, self._source, (*self._keys, self._spelling[key], index))
            for index, value in enumerate(values)
        ]


def read_toml(path: Path) -> Table:
    import tomllib  # every command imports this module, and few read TOML

    text = read_text(path, MAX_TOML_BYTES)
    try:
        table = Table(tomllib.loads(text), Source(path, text))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", place)) else text.rstrip().count("\n") + 1
        raise InputError(f"not valid TOML: {cause}", path, line) from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError("not valid TOML: a value is too long or too deeply nested", path) from None
    if str(version := table.values.get("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise table.error(
            f"this release reads format version {FORMAT_VERSION}, not {shown(version)}", "version"
        )
    return table


def split_spec(spec: str) -> tuple[str, dict[str, str]]:
    """`kind:key=value,key=value` as its kind and its values."""
    kind, *rest = re.split("[:,]", spec, maxsplit=1)
    return kind.strip().lower().replace("_", "-"), assignments("".join(rest).split(","))


def assignments(parts: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for part in filter(str.strip, parts):
        key, equals, value = part.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{shown(part)} is not of the form key=value")
        if _plain(key) in values:
            raise InputError(f"{shown(key)} is given twice")
        values[_plain(key)] = value.strip()
    return values


def choice(what: str, *names: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        for name in names:
            if _plain(name) == _plain(str(value)):
                return name
        raise InputError(unknown(what, str(value), names))

    return parse


def count(least: int = 1, most: int = 10**9) -> Parser:
    return partial(units.whole, what="the value", least=least, most=most)


def flag(value: object) -> bool:
    if (word := str(value).lower()) not in _TRUE + _FALSE:
        raise InputError(f"{shown(value)} is neither true nor false")
    return word in _TRUE


def name(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= 200 or not value.isprintable():
        raise InputError(f"{shown(value)} is not a name: 1 to 200 printable characters")
    return value
