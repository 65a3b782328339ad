"""Runs a function of `tests.pytorch.ranks` on several ranks. All are forks of one process with PyTorch."""

import importlib
import multiprocessing
import os
import tempfile
import traceback
from dataclasses import dataclass

PATIENCE_S = 240

_context = multiprocessing.get_context("forkserver")


@dataclass
class Raised:
    kind: str
    message: str
    trace: str = ""


def run(name, count, *arguments, environment=None):
    """Gives what each rank returned or raised, or None if it died. `name` is MODULE.FUNCTION."""
    _context.set_forkserver_preload(["tests.pytorch.ranks.preload"])
    with tempfile.TemporaryDirectory() as folder:
        ends, processes = [], []
        try:
            for rank in range(count):
                ours, theirs = _context.Pipe(duplex=False)
                own = {"RANK": str(rank), "WORLD_SIZE": str(count), "FOLDER": folder, **(environment or {})}
                processes.append(_context.Process(target=_rank, args=(name, arguments, own, theirs)))
                processes[-1].start()
                theirs.close()
                ends.append(ours)
            return [_result(end) for end in ends]
        finally:
            for process in processes:
                process.kill()
                process.join()


def succeed(name, count, *arguments, **options):
    results = run(name, count, *arguments, **options)
    assert not (traces := [each.trace for each in results if isinstance(each, Raised)]), "\n".join(traces)
    return results


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return Raised(type(error).__name__, str(error), traceback.format_exc())


def _result(end):
    assert end.poll(PATIENCE_S), "a rank hangs"
    try:
        return end.recv()
    except EOFError:
        return None


def _rank(name, arguments, environment, end):
    os.environ.update(environment)
    module, function = name.split(".")
    end.send(outcome(getattr(importlib.import_module(f"tests.pytorch.ranks.{module}"), function), *arguments))
