"""PTF itself. It is a script, not a module, and its folder need not be on PATH."""

import importlib.util
import runpy
import sys
from importlib import machinery, metadata


def _load_module(loader):
    spec = importlib.util.spec_from_loader(loader.name, loader)
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


# PTF loads its tests with this method, which Python 3.15 no longer has.
machinery.SourceFileLoader.load_module = _load_module
script = next(file for file in metadata.files("ptf") if file.name == "ptf")
runpy.run_path(str(script.locate()), run_name="__main__")
