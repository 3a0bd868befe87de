"""The examples really run."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def videos(example, tmp_path):
    example("motion").write_videos(tmp_path / "videos")
    return str(tmp_path / "videos")


def _run(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | variables
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def _losses(capsys):
    return [float(each) for each in re.findall(r"loss (\d+\.\d+)", capsys.readouterr().out)]


def test_the_loss_falls(example, videos, capsys):
    example("train").main([videos, "--epochs", "8"])
    losses = _losses(capsys)
    assert losses[0] > 0.5
    assert losses[-1] < 0.25


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning_resumes_in_mid_epoch(example, videos, tmp_path, capsys):
    def losses(name, steps, *more):
        output = ["--output", str(tmp_path / name)]
        example("train_lightning").main([videos, "--steps", str(steps), *output, *more])
        return _losses(capsys)

    whole = losses("whole", 14)
    assert whole[-1] < whole[0]
    for steps in (6, 8):  # in the middle of an epoch, and at its end
        first = losses(f"first-{steps}", steps)
        (checkpoint,) = tmp_path.glob(f"first-{steps}/checkpoints/*.ckpt")
        assert first + losses(f"rest-{steps}", 14, "--resume", str(checkpoint)) == whole


@pytest.mark.slow
def test_two_gloo_ranks_under_torchrun(videos, tmp_path):
    os.remove(f"{videos}/down/0.mp4")  # so that the ranks cannot share them evenly
    # Through files, since torch's TCP store listens on every interface.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    output = _run(
        *("-m", "torch.distributed.run", "--nproc-per-node=2", *meeting),
        f"--rdzv-endpoint={tmp_path}/meeting",
        *(EXAMPLES / "train_distributed.py", videos, f"--init-method=file://{tmp_path}/store"),
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1",
    )
    assert int(re.search(r"3 batches on each of 2 ranks; (\d+) of 63 right", output)[1]) > 50


@pytest.mark.slow
def test_ray_data(videos):
    assert "64 of 64 clips are the same" in _run(EXAMPLES / "ray_data.py", videos)


@pytest.mark.usefixtures("fresh_accelerate")
def test_a_tiny_videomae_learns_in_a_trainer(example, videos, tmp_path, capsys):
    example("train_videomae").main([videos, "--output", str(tmp_path / "runs")])
    assert float(re.search(r"accuracy (\S+) on 12 videos", capsys.readouterr().out)[1]) > 0.8
