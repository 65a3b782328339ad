import importlib.util

import pytest


@pytest.fixture(scope="package", autouse=True)
def needs_pytorch():
    """Only the ranks import it, in processes of their own."""
    if importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed: run `make torch`")
