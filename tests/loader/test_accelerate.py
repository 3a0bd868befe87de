"""The real Accelerate and Trainer, in this process and on two gloo ranks."""

import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import clipaug as ca
from tests.loader.common import INLINE, Same, indices
from tests.loader.under_accelerate import CHECKS, new_accelerator

pytestmark = pytest.mark.usefixtures("fresh_accelerate")


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_one_process(check, tmp_path):
    check(tmp_path)


def test_two_gloo_ranks(tmp_path):
    shared = {
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), "2"),
        "MASTER_ADDR": "127.0.0.1",
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    logs, ranks = [tmp_path / f"{rank}.log" for rank in range(2)], []
    try:
        for rank, log in enumerate(logs):
            with log.open("w") as output:
                process = subprocess.Popen(
                    [sys.executable, "-m", "tests.loader.under_accelerate", tmp_path],
                    cwd=Path(__file__).parents[2],
                    env=os.environ | shared | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
                    stdout=subprocess.DEVNULL,
                    stderr=output,
                )
            ranks.append(process)
        assert [rank.wait(300) for rank in ranks] == [0, 0], [
            log.read_text()[-3000:] for log in logs
        ]
    finally:
        for rank in ranks:
            rank.kill()


def test_no_warning_where_none_is_due():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert indices(ca.ClipLoader(Same(2), **INLINE)) == [0, 1]
        accelerator = new_accelerator()
        assert indices(ca.ClipLoader(Same(2), accelerator=False, **INLINE)) == [0, 1]
        loader = ca.ClipLoader(Same(2), accelerator=accelerator, **INLINE)
        assert (indices(loader), loader.device) == ([0, 1], accelerator.device)
    assert len(pickle.loads(pickle.dumps(loader))) == 2
