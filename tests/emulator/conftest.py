import pytest

from emulator import Emulator


@pytest.fixture
def emulated():
    with Emulator().active() as emulated:
        yield emulated
