import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.support import runners

# `datasets.load_dataset` would otherwise report each use to a server, even for local files.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


@pytest.fixture(params=runners.NAMES)
def runner(request, monkeypatch, tmp_path_factory):
    """Each backend in turn, on each instruction set and device that this machine has."""
    return runners.prepare(request.param, monkeypatch, tmp_path_factory)


@pytest.fixture(scope="session")
def media():
    folder = os.environ.get("CLIPAUG_TEST_MEDIA")
    if not folder:
        pytest.skip("CLIPAUG_TEST_MEDIA does not name a folder of real media")
    return Path(folder)


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    # Imported here, since the GPU checks run on machines that have no PyAV.
    from tests.support.examples import write_example_files

    return write_example_files(tmp_path_factory.mktemp("examples"))


@pytest.fixture
def example_folder(example_files, tmp_path, monkeypatch):
    """Work in a folder that has the files which examples name."""
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def _fail_skips(report):
    if report.skipped and os.environ.get("CLIPAUG_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"CLIPAUG_NO_SKIPS is set, and this would be skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips((yield))


@pytest.fixture
def fresh_accelerate():
    """Accelerate keeps its state, and sets variables, for the whole process."""
    with mock.patch.dict(os.environ):
        yield
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
        state.GradientState._reset_state()
