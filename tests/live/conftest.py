import tempfile

import pytest

from ttp_lab.live.system import state


@pytest.fixture(scope="module", autouse=True)
def own_state_folder():
    """The user's fabrics are left alone. pytest's own folders are too long for a socket's path."""
    with tempfile.TemporaryDirectory(prefix="ttp") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv(state.ROOT_VARIABLE, folder)
        yield
        state.clean()
