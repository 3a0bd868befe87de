"""`clipaug preview` and `clipaug info`. `tune` and `cache` are tested with what they run."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from clipaug.tools.cli import info, main
from tests.support.videos import write_video

OWN = """
import types
import clipaug as ca
aug = ca.RandomResizedCrop(32)
config = types.SimpleNamespace(aug=aug)
count, big = 3, ca.RandomCrop(500)
def build(size=32):
    return ca.RandomResizedCrop(size)
def broken(clip):
    return clip.missing
"""
FILES = {
    "own_steps.py": OWN,
    "own_package/steps.py": OWN,
    "own_syntax.py": "aug = (",
    "own_import.py": "\nimport not_installed_here",
    "own_script.py": "import sys\nsys.exit(2)",
    "random.py": OWN,
    "notes.mp4": "not a video",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """In a folder with a video and the user's own modules."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_video(tmp_path / "a.mp4", 6)
    (tmp_path / "own_package").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as ending:
            status = ending.code
        return status, *capsys.readouterr()

    yield run
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("naming", "pipeline"),
    [
        ("--recipe x3d", ca.recipes.x3d()),
        ("--recipe x3d --eval", ca.recipes.x3d(False)),
        ("--transform clipaug.recipes:x3d", ca.recipes.x3d()),
        ("--transform own_steps.py:aug", ca.RandomResizedCrop(32)),
        ("--transform own_steps:build", ca.RandomResizedCrop(32)),
        ("--pipeline own_package.steps:config.aug", ca.RandomResizedCrop(32)),
    ],
)
def test_it_saves_the_preview(run, naming, pipeline):
    status, out, _ = run(f"preview a.mp4 {naming} -n 2 --seed 5 --height 40 -o out.png")
    assert (status, out.splitlines()[-1]) == (0, "Wrote out.png")
    expected = ca.preview(pipeline, "a.mp4", 2, seed=5, height=40).sheet()
    assert np.array_equal(Image.open("out.png"), expected)


def test_with_no_video_or_pipeline(run):
    assert run("preview -n 1 --height 32 --steps --no-outline --max-frames 3 --fps 4")[0] == 0
    with Image.open("preview.gif") as saved:
        assert (saved.n_frames, saved.info["duration"]) == (3, 250)


def test_nothing_is_replaced_by_accident(run, tmp_path):
    video = (tmp_path / "a.mp4").read_bytes()
    assert "is the video itself" in run("preview a.mp4 -o ./a.mp4 --force")[2]
    assert "--force" in run("preview a.mp4 -o notes.mp4")[2]
    assert (tmp_path / "a.mp4").read_bytes() == video
    assert (tmp_path / "notes.mp4").read_text() == "not a video"
    assert run("preview a.mp4 -o notes.mp4 --force -n 1 --height 32")[0] == 0
    assert len(ca.open("notes.mp4")) == 16


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.mp4", "missing.mp4: no such file"),
        ("notes.mp4", "cannot be read as a video"),
        ("a.mp4 -o a.txt", ".gif, .mp4"),
        ("a.mp4 -o nowhere/a.gif", "there is no folder nowhere"),
        ("a.mp4 -n 0", "clipaug preview: n must be an integer from 1"),
        ("a.mp4 --eval", "--recipe"),
        ("a.mp4 --transform own_steps", "MODULE:NAME"),
        ("a.mp4 --transform missing.py:aug", "missing.py: no such file"),
        ("a.mp4 --transform missing:aug", "No module named 'missing'"),
        ("a.mp4 --transform own_steps:other", "has no 'other'"),
        ("a.mp4 --transform own_steps:count", "of type int, not a pipeline"),
        ("a.mp4 --transform clipaug:RandomCrop", "is a class"),
        ("a.mp4 --transform own_steps:big", "cannot take 500x500"),
        ("a.mp4 --transform own_steps:broken", "own_steps.py, line 10: 'Tensor' object has no"),
        ("a.mp4 --transform own_syntax:aug", "SyntaxError"),
        ("a.mp4 --transform own_import.py:aug", "own_import.py, line 2: No module named"),
        ("a.mp4 --transform own_script.py:aug", "ended the program"),
        ("a.mp4 --transform random.py:aug", "Rename it"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, message, tmp_path):
    status, out, err = run(f"preview {arguments}")
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err
    assert not (tmp_path / "preview.gif").exists()


def test_usage(run):
    status, _, err = run("preview a.mp4 --recipe slowfist")
    assert status == 2
    assert "slowfast" in err
    assert run("preview --recipe x3d --transform own_steps:aug")[0] == run("")[0] == 2
    assert run("--version")[:2] == (0, f"clipaug {ca.__version__}\n")
    for command in ("preview", "info", "tune", "cache"):
        assert command in run("--help")[1]
        assert run(f"{command} --help")[0] == 0


def test_tune_takes_modules_too(run):
    assert "dataset must be" in run("tune own_package.steps:count --transform own_steps:build")[2]


def test_cache_counts_one_video(run):
    out = run("cache a.mp4 --to cache --workers 1")[1]
    assert "1 video: 1 to decode" in out
    assert "1 video is cached" in out


def test_info(run, monkeypatch):
    monkeypatch.setenv("CLIPAUG_ISA", "portable")
    monkeypatch.setenv("CLIPAUG_THREADS", "3")
    status, out, _ = run("info")
    assert status == 0
    for part in ("instruction set portable", "3: set by CLIPAUG_THREADS", "CLIPAUG_ISA=portable"):
        assert part in out
    monkeypatch.setenv("CLIPAUG_BACKEND", "fastest")
    assert run("info")[0] == 1


@pytest.fixture
def card(monkeypatch):
    card = SimpleNamespace(name="A card", total_memory=80 << 30, major=9, minor=0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    return card


def test_info_names_an_amd_card_by_its_architecture(run, card, monkeypatch):
    card.gcnArchName = "gfx942:sramecc+:xnack-"
    monkeypatch.setattr(torch.version, "hip", "6.4.1")
    assert "cuda:0: A card, 80 GiB, gfx942, ROCm 6.4.1\n" in run("info")[1]


def test_info_calls_triton_ready_only_with_a_compiler(run, card, monkeypatch):
    pytest.importorskip("triton")
    assert "triton: ready" in run("info")[1]
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "triton: can run only what its cache holds. Triton needs a C comp" in run("info")[1]


def test_info_with_a_card_and_no_extension(run, card, monkeypatch):
    monkeypatch.setattr(info, "native_fault", lambda: "was not built")
    out = run("info")[1]
    assert "cuda:0: A card, 80 GiB, sm_90" in out
    assert "native: was not built. Python has imported clipaug from its source folder" in out


@pytest.mark.parametrize("suffix", ["png", "mp4"])
def test_preview_with_names_that_are_not_utf8(run, tmp_path, suffix):
    name = os.fsdecode(b"\xff")
    (tmp_path / "a.mp4").rename(f"{name}.mp4")
    status, out, err = run(f"preview {name}.mp4 -n 1 --max-frames 2 -o out{name}.{suffix}")
    assert (status, err) == (0, "")
    assert f"Wrote out\\udcff.{suffix}" in out
    assert len(ca.open(f"out{name}.{suffix}"))
