"""What `explain` prints is what runs, and what runs is no more than is needed."""

import random
import re

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.backends import native
from clipaug.backends import torch as torch_backend
from clipaug.io.arrays import ArrayClip
from clipaug.plan.spec import dtype_name
from clipaug.plan.stage import Kernel
from tests.support.clips import noise

CLIP = noise(6, 3, 40, 56)


class Stop(Exception):
    pass


def stop(clip):
    """`explain` shows a call up to its first callable."""
    raise Stop


@pytest.fixture
def ran(monkeypatch):
    """What the backends and the decoder are really asked to do, in order."""
    log = []
    for name, backend in (("native", native), ("torch", torch_backend)):

        def run(launch, sources, name=name, real=backend.run):
            log.append((name, launch))
            return real(launch, sources)

        monkeypatch.setattr(backend, "run", run)

    def decode(clip, frames, region, real=ArrayClip._decode):
        log.append(("decode", (len(frames), *region)))
        return real(clip, frames, region)

    monkeypatch.setattr(ArrayClip, "_decode", decode)
    return log


def _random_steps(rand, is_batch):
    def some(least, most):
        options = [
            ca.RandomResizedCrop(24), ca.Resize((26, 30)), ca.RandomCrop(20), ca.RandomInvert(),
            ca.GaussianBlur(5), ca.ColorJitter(0.3, 0.3), ca.RandomRotation(20), ca.Pad(2),
            ca.RandomEqualize(1, statistics="clip"), ca.RandomTemporalCrop(3), ca.JPEG(50),
            ca.PerFrame(ca.RandomVerticalFlip()), ca.GaussianNoise(), ca.AugMix(3, 1, 1),
            ca.RandomHorizontalFlip(),
        ]  # fmt: skip
        return rand.sample(options, rand.randint(least, most))

    steps = some(0, 3)
    if is_batch and rand.random() < 0.7:
        steps += [rand.choice([ca.MixUp, ca.CutMix])(labels_getter=None), *some(0, 1)]
    if rand.random() < 0.6:
        views = [
            ca.ThreeCrop(18),
            ca.FiveCrop(4),
            ca.SlowFastPathways(3),
            ca.Views(ca.RandomCrop(16), 2),
        ]
        steps += [rand.choice(views)]
    if rand.random() < 0.3:
        steps.insert(rand.randint(0, len(steps)), stop)
    return [*steps, ca.ToTensor()]


def _printed(explanation):
    """(backend, stages) for each piece, and ("decode", what) for decoding."""
    text = re.sub(r";\n +", "; ", str(explanation))
    section = re.search(r"^stages(.*?)^(?=\S)", text, re.DOTALL | re.MULTILINE)[1]
    found, others = [], 0
    for line in map(str.strip, section.splitlines()):
        read = re.search(r"read (\d+) of \d+ frames, rows (\d+):(\d+), columns (\d+):(\d+)", line)
        read = read and tuple(map(int, read.groups()))
        if piece := re.match(r"piece \d+, on (\w+)", line):
            found.append((piece[1], []))
        elif line.startswith("decode"):
            found.append(("decode", read))
        elif more := re.match(r"(\d+) more piece", line):
            others = int(more[1])
        elif not line.startswith("blend"):
            if not found or found[-1][0] == "decode":
                found.append((explanation.backend, []))
            kernel = re.search(r"; (resample|warp|convolve|sharpen|mix|jpeg)", line)
            written = re.search(r"write (.*)", line)[1]
            found[-1][1].append((read, line.count("measure"), kernel and kernel[1], written))
    return found, others


def _stages_of_first_clip(launch):
    return [
        (
            (len(set(job.group.frames)), *stage.region) if number == 0 else None,
            len(stage.reductions),
            stage.kernel.name.lower() if stage.kernel or stage.filter else None,
            f"{stage.y.size}x{stage.x.size} {dtype_name(stage.dtype)}",
        )
        for job in launch.jobs
        if job.clip == 0
        for number, stage in enumerate(job.group.stages)
    ]


@pytest.mark.parametrize("seed", range(150))
def test_what_explain_prints_is_what_runs(seed, ran, tmp_path, monkeypatch):
    monkeypatch.setattr("clipaug.tools.explain._MOST_LINES", 1000)
    rand, clip = random.Random(seed), CLIP
    is_batch, is_lazy = rand.random() < 0.4, rand.random() < 0.4
    if is_lazy:
        np.save(tmp_path / "clip.npy", CLIP.permute(0, 2, 3, 1).numpy())
        clip = ca.open(tmp_path / "clip.npy")
    given = [clip, CLIP.flip(0)] if is_batch else clip
    aug = ca.Compose(_random_steps(rand, is_batch))
    printed, for_others = _printed(ca.explain(aug, given, seed=seed))
    assert not ran
    try:
        aug(given, seed=seed)
    except Stop:
        assert stop in [getattr(step, "lambd", None) for step in aug.transforms]

    real = [(name, what if name == "decode" else _stages_of_first_clip(what)) for name, what in ran]
    if stop in [getattr(step, "lambd", None) for step in aug.transforms]:
        real = real[: len(printed) + for_others]
    assert len(real) == len(printed) + for_others
    remaining = iter(real)
    assert all(step in remaining for step in printed), (printed, real)


def _kernels_run(ran):
    stages = [stage for _, launch in ran for job in launch.jobs for stage in job.group.stages]
    return [stage.kernel for stage in stages if stage.kernel or stage.filter]


@pytest.mark.parametrize("given", [CLIP, torch.stack([CLIP] * 2), [CLIP, CLIP[..., :50]]])
@pytest.mark.parametrize(
    ("step", "kernel"),
    [(ca.Resize(32), Kernel.RESAMPLE), (ca.GaussianBlur(5, 1.0), Kernel.CONVOLVE)],
)
def test_a_step_before_overlapping_views_runs_once(given, step, kernel, ran):
    ca.Compose([step, ca.TenCrop(28), ca.ToTensor()])(given)
    assert _kernels_run(ran) == [kernel] * (1 if given is CLIP else 2)


def test_it_runs_once_in_the_first_half_of_a_split_too(ran):
    ca.Compose([ca.Resize(32), ca.TenCrop(28)]).split()[0](CLIP)
    assert _kernels_run(ran) == [Kernel.RESAMPLE]


@pytest.mark.parametrize(
    "steps", [[ca.Resize(80), ca.FiveCrop(6)], [ca.RandomHorizontalFlip(1), ca.TenCrop(30)]]
)
def test_a_step_that_costs_less_in_each_view_is_fused_there(steps, ran):
    views = ca.Compose(steps)(CLIP)
    assert len(ran) == len(views)


def test_views_of_a_lazy_clip_decode_it_once_and_only_where_they_look(ran, tmp_path):

    np.save(tmp_path / "clip.npy", CLIP.permute(0, 2, 3, 1).numpy())
    views = ca.Views([ca.Crop(2, 4, 5, 5), ca.Crop(10, 8, 5, 5)])
    ca.Compose([ca.CenterTemporalCrop(2), views])(ca.open(tmp_path / "clip.npy"))
    assert [what for name, what in ran if name == "decode"] == [(2, 2, 15, 4, 13)]
