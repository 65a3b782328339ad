"""GOAL schedules, as LogGOPSim and ATLAHS read them."""

import re
from pathlib import Path

from ttp_input import units
from ttp_input.errors import InputError, located, shown, unknown
from ttp_lab.jobs.graph import ENDED, STARTED, Graph, check_operation_count
from ttp_lab.scenario.formats.trace import ANY, Trace
from ttp_topologies.graph import MAX_HOSTS

_COMMENT = re.compile(r"//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
BEGINNING = re.compile(r"^[ \t]*num_ranks[ \t]+(\S+)", re.M | re.I)
_STATEMENT = re.compile(
    r"""(?:(?P<label>\w{1,200})[ \t]*:[ \t]*)?
          (?: calc[ \t]+(?P<ns>\d{1,18})
            | (?:(?P<send>send)[ \t]+(?P<size>\d{1,18})[ \t]*b[ \t]+to | recv[ \t]+\d{1,18}[ \t]*b[ \t]+from)
              [ \t]+(?P<peer>-1|\d{1,18})
          )(?P<options>(?:[ \t]+(?:tag[ \t]+-1|(?:tag|cpu|nic)[ \t]+\d{1,18}))*)(?![^\s}])
      | (?P<waiter>\w{1,200})[ \t]+(?P<early>i)?requires[ \t]+(?P<awaited>\w+)
      | rank[ \t]+(?P<rank>\d{1,18})\s*\{
      | (?P<close>\})
      | (?P<other>\S[^\n]*)""",
    re.X | re.I | re.A,
)


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", text)


def read_goal(path: Path, text: str) -> Graph:
    text = without_comments(text).replace("\N{NO-BREAK SPACE}", " ")
    if not (beginning := BEGINNING.search(text)):
        raise InputError("a GOAL schedule begins with num_ranks", path, 1)
    line = text.count("\n", 0, beginning.start()) + 1
    with located(path, line):
        check_operation_count(sum(text.count(f": {word} ") for word in ("send", "recv", "calc")))
        reader = _Reader(path, units.whole(beginning[1], "num_ranks", 2, MAX_HOSTS))
    if text[: beginning.start()].strip():
        reader.trace.notes.append(f"the text before line {line} is taken for a title")
    place = beginning.end()
    for statement in _STATEMENT.finditer(text, place):
        line, place = line + text.count("\n", place, statement.start()), statement.start()
        reader.take(statement, line)
    return reader.graph(line)


class _Reader:
    def __init__(self, path: Path, ranks: int) -> None:
        self.trace, self._path, self._ranks = Trace(path), path, ranks
        self._rank: int | None = None
        self._seen: set[int] = set()
        self._labels: dict[str, int] = {}
        self._waits: list[tuple[re.Match[str], int]] = []
        self._has_nics = False

    def take(self, statement: re.Match[str], line: int) -> None:
        if statement["rank"]:
            self._open(int(statement["rank"]), line)
        elif statement["other"] or self._rank is None:
            wanted = (
                "`rank N {`"
                if self._rank is None
                else "a send or a recv with its size, a calc or a dependency"
            )
            raise self._error(f"{shown(statement[0].strip()[:60])} is not {wanted}", line)
        elif statement["close"]:
            self._close()
        elif statement["waiter"]:
            self._waits.append((statement, line))
        else:
            self._add(self._rank, statement, line)

    def graph(self, last_line: int) -> Graph:
        if self._rank is not None:
            raise self._error("its block has no closing brace", last_line)
        if missing := set(range(self._ranks)) - self._seen:
            raise self._error(f"rank {min(missing)} is missing: num_ranks is {self._ranks}", last_line)
        self.trace.notes += ["`nic` is not modelled: a rank's messages share its host"] * self._has_nics
        return self.trace.graph(self._ranks)

    def _error(self, cause: str, line: int) -> InputError:
        return InputError(cause if self._rank is None else f"rank {self._rank}: {cause}", self._path, line)

    def _open(self, rank: int, line: int) -> None:
        if self._rank is not None:
            raise self._error("its block has no closing brace", line)
        if rank in self._seen or rank >= self._ranks:
            cause = "has a block already" if rank in self._seen else f"is not below num_ranks, {self._ranks}"
            raise self._error(f"rank {rank} {cause}", line)
        self._rank = rank
        self._seen.add(rank)

    def _close(self) -> None:
        for statement, line in self._waits:
            labels = statement["waiter"], statement["awaited"]
            for label in labels:
                if label not in self._labels:
                    raise self._error(unknown("label", label, self._labels), line)
            waiter, awaited = (self._labels[label] for label in labels)
            self.trace.wait(waiter, awaited, STARTED if statement["early"] else ENDED)
        self._rank, self._labels, self._waits = None, {}, []

    def _add(self, rank: int, statement: re.Match[str], line: int) -> None:
        words = statement["options"].lower().split()
        options, label = dict(zip(words[::2], map(int, words[1::2]), strict=True)), statement["label"]
        if label in self._labels:
            raise self._error(f"the label {shown(label)} is used twice", line)
        if statement["ns"]:
            op = self.trace.add(
                rank, line, label or "calc", 1000 * int(statement["ns"]), options.get("cpu", 0) % 2**31
            )
        else:
            op = self.trace.add(rank, line, label or ("send" if statement["send"] else "recv"))
            peer, tag = int(statement["peer"]), options.get("tag", 0)
            if peer >= self._ranks or (peer == ANY and statement["send"]):
                raise self.trace.error(op, f"there is no rank {peer}: num_ranks is {self._ranks}")
            if statement["send"]:
                self.trace.send(op, peer, tag, int(statement["size"]))
            else:
                self.trace.receive(op, peer, tag)
        self._has_nics |= bool(options.get("nic"))
        if label:
            self._labels[label] = op
