"""`ca.tune` and its command. Times come from a fake clock, or are not asserted."""

import pytest
import torch
from torch.utils.data import TensorDataset

import clipaug as ca
from clipaug.io.lazy import SubClip
from clipaug.tools.cli import main
from tests.loader.common import AUG, CLIP, Calling, Same, Stream
from tests.support.videos import write_video


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr("clipaug.process.usable_cores", lambda: 2)
    monkeypatch.setattr("clipaug.data.loader.setup.shared_memory", lambda: 1 << 40)


def test_the_search_finds_the_best_and_its_line_makes_it(monkeypatch, capsys):
    def rate(loader, seconds):
        workers, kind, threads, split, _ = loader.setup
        traits = workers == 3, kind == "processes", threads == 2, split == 1
        return 1.0 + (workers == 3) + sum(traits) + (loader.transform.backend == "torch")

    monkeypatch.setattr("clipaug.tools.tune._clips_per_second", rate)
    result = ca.tune(Same(), AUG, batch_size=2, device="meta", seconds=0)
    assert (result.auto.clips_per_second, result.best.clips_per_second) == (2, 7)
    assert AUG.backend == "auto"
    names = {"ca": ca, "dataset": Same(), "transform": ca.Compose(AUG.transforms)}
    exec(result.line, names)
    assert rate(names["loader"], 0) == 7
    assert (names["loader"].batch_size, names["loader"].device.type) == (2, "meta")
    assert capsys.readouterr().out == f"{result}\n"
    assert "reach 29% of the best" in str(result)


def test_time_goes_to_the_phase_that_spent_it(monkeypatch, tmp_path):
    now, video = [0.0], ca.open(write_video(tmp_path / "a.mp4", 4))

    def spend(seconds, value):
        now[0] += seconds
        return value

    class Slow(SubClip):
        def _decode(self, frames, region):
            return spend(5, super()._decode(frames, region))

    monkeypatch.setattr("clipaug.tools.tune.perf_counter", lambda: now[0])
    monkeypatch.setattr("clipaug.tools.tune._clips_per_second", lambda *_: 1.0)
    dataset = Calling(lambda index: spend(1, Slow(video, range(4))))
    result = ca.tune(dataset, ca.Compose([AUG, lambda clip: spend(2, clip)]), verbose=False)
    assert result.seconds == {"read": 1, "decode": 5, "augment": 2, "transfer": 0}
    assert result.limit == "decode"


@pytest.mark.parametrize(
    "arguments", [(Stream(3), AUG), (TensorDataset(CLIP), None)], ids=["stream", "table"]
)
def test_it_really_runs_and_leaves_the_generator_alone(arguments, capsys):
    state = torch.get_rng_state()
    result = ca.tune(*arguments, seconds=0, verbose=False)
    assert {trial.options["worker_type"] for trial in result.trials} == {"threads", "processes"}
    assert all(trial.clips_per_second > 0 for trial in result.trials)
    assert torch.equal(state, torch.get_rng_state())
    assert capsys.readouterr().out == ""


def test_bad_arguments():
    with pytest.raises(ValueError, match="leave out num_workers"):
        ca.tune(Same(), num_workers=2)
    with pytest.raises(ValueError, match="gives no batch"):
        ca.tune(torch.zeros(0, 2))
    with pytest.raises(TypeError, match="read many times"):
        ca.tune(iter([1]))


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write_video(tmp_path / "videos/a.mp4", 8)
    own = tmp_path / "tuned_by_hand.py"
    own.write_text("import clipaug as ca\naug = ca.Compose([ca.Resize(8)])\nrows = [1, 2]\nn = 3")
    quick = ["--seconds", "0", "--batch-size", "1"]
    for arguments in (
        [tmp_path / "videos"],
        [tmp_path / "videos/a.mp4", "--transform", f"{own}:aug", "--cache", tmp_path / "cache"],
        [f"{own}:rows", "--transform", "none"],
    ):
        assert main(["tune", *map(str, arguments), *quick]) == 0
        assert "loader = ca.ClipLoader(dataset, transform, batch_size=1" in capsys.readouterr().out
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "missing", "no such file"),
        (tmp_path / "empty", "holds no video"),
        (f"{own}:other", "has no 'other'"),
        (f"{own}:n", "dataset must be"),
    ]:
        assert main(["tune", str(source)]) == 1
        assert message in capsys.readouterr().err
