"""The command line."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

import clipaug as ca
from clipaug.io.video import VideoClip
from clipaug.tools.cli import main
from tests.support.videos import decode_all, write_frames, write_video


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    for seed, name in enumerate(["run/a.mp4", "run/b.mp4", "jump/c.mkv"]):
        write_video(tmp_path / "videos" / name, seed=seed)
    write_frames(tmp_path / "videos/jump/d", 6)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(["cache", "--to", "cache", "--short-side", "24", *arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


def entries():
    return {path: path.stat().st_ino for path in Path().rglob("*.npy")}


def test_it_fills_what_a_dataset_reads_and_resumes(run):
    status, out, err = run("videos", "--workers", "3")
    assert (status, err) == (0, "")
    assert "4 videos: 4 to decode" in out
    stated = float(out.split("needs ")[1].split("kB")[0]) * 1000
    first = entries()
    assert stated == pytest.approx(sum(path.stat().st_size for path in first), rel=0.01)
    dataset = ca.VideoDataset.from_folder("videos", reader=eval(out.split("reader=")[1]))
    assert torch.equal(dataset[3][0].read(), ca.Resize(24)(decode_all("videos/run/b.mp4")))
    assert ([len(clip) for clip, _ in dataset], entries()) == ([24, 6, 24, 24], first)

    write_video("videos/run/a.mp4", 12)
    assert "1 to decode, 3 already cached" in run("videos")[1]
    assert len(entries().items() - first.items()) == 1


def test_lists_and_single_videos(run):
    Path("list.csv").write_text("id,uri\n1,run/a.mp4\n2,jump/d\n3,run/a.mp4")
    status, out, _ = run("list.csv", "videos/run/b.mp4", "--root", "videos", "--column", "uri")
    assert (status, len(entries())) == (0, 3)
    assert "3 videos: 3 to decode" in out


def test_a_cache_among_the_videos_is_not_taken_for_them(run):
    run("videos", "--to", "videos/run/cache")
    assert "4 videos: 0 to decode" in run("videos", "--to", "videos/run/cache")[1]
    assert len(ca.VideoDataset.from_folder("videos")) == 4


def test_a_dry_run_or_a_small_disk_writes_nothing(run, monkeypatch):
    assert run("videos", "--dry-run")[0] == 0
    usage = shutil.disk_usage(".")._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    status, out, err = run("videos")
    assert status == 1
    assert "This needs 183kB" in out
    assert "82.6kB too small" in err
    assert not Path("cache").exists()


def test_bad_videos_are_named_and_fail_the_run_unless_skipped(run):
    Path("videos/run/a.mp4").write_bytes(b"")
    Path("videos/jump/d/00004.png").write_bytes(b"x")
    status, _, err = run("videos")
    assert (status, len(entries())) == (1, 2)
    assert all(text in err for text in ("a.mp4: is empty", "00004.png", "2 of 4", "--skip-bad"))
    assert run("videos", "--skip-bad")[0] == 0
    assert run("videos/run/a.mp4", "--skip-bad")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nowhere"], 1, "nowhere: no such file"),
        (["empty"], 1, "empty holds no video"),
        (["list.txt"], 1, "list.txt, line 2"),
        (["videos", "--to", "list.txt/x"], 1, "list.txt is a file"),
        (["videos", "--short-side", "0"], 2, "whole number from 1"),
        (["videos", "--workers", "many"], 2, "whole number from 1"),
        ([], 2, "required: SOURCE"),
    ],
)
def test_mistakes(run, arguments, status, message):
    Path("empty").mkdir()
    Path("list.txt").write_text("a.mp4 1\nb.mp4\nc.mp4 1")
    found, _, err = run(*arguments)
    assert found == status
    assert message in err


def test_a_terminal_gets_a_progress_bar(run):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    with contextlib.redirect_stderr(Terminal()) as terminal:
        run("videos")
    assert "Decoding: 100%" in terminal.getvalue()


def test_ctrl_c_stops_midway_and_leaves_nothing_half_done(run, monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    decode, starts = VideoClip._decode, []

    def interrupted(clip, frames, region):
        starts.append(frames[0])
        if len(starts) == 24 + 3:  # in the second video
            os.kill(os.getpid(), signal.SIGINT)
        if len(starts) >= 24 + 3:
            threading.Event().wait(0.2)
        return decode(clip, frames, region)

    with monkeypatch.context() as patch:
        patch.setattr("clipaug.data.cache._CHUNK_BYTES", 1)
        patch.setattr(VideoClip, "_decode", interrupted)
        status, _, err = run("videos", "--workers", "1")
    assert (status, err) == (130, "clipaug cache: interrupted.\n")
    assert len(starts) < 48
    assert list(Path().rglob("*.partial")) == []
    assert "2 to decode, 2 already cached" in run("videos")[1]


def test_as_a_module(tmp_path):
    command = [sys.executable, "-m", "clipaug", "cache", tmp_path / "none", "--to", tmp_path]
    finished = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert finished.returncode == 1
    assert finished.stderr == f"clipaug cache: {tmp_path}/none: no such file or folder.\n"


@pytest.mark.parametrize(("name", "encoding"), [(b"\xff", "utf-8"), ("é".encode(), "ascii")])
def test_a_folder_whose_name_cannot_be_printed(run, monkeypatch, name, encoding):
    folder = os.fsdecode(name)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := io.BytesIO(), encoding))
    assert run("videos/run", "--to", folder)[0] == 0
    assert len(list(Path(folder).rglob("*.npy"))) == 2
    sys.stdout.flush()
    assert b"2 videos are cached" in out.getvalue()


def test_a_compact_cache(run):
    Path("rows.jsonl").write_text('{"file_name": "videos/run/a.mp4", "text": "One, two."}')
    assert "1 video: 1 to decode" in run("rows.jsonl", "--compact", "--crf", "15", "--dry-run")[1]
    status, out, err = run("videos", "--compact", "--crf", "15")
    assert (status, err) == (0, "")
    assert "lossy" in out
    written = {path: path.stat().st_ino for path in Path("cache").rglob("*.mp4")}
    stated = float(out.split("needs about ")[1].split("kB")[0]) * 1000
    assert stated == pytest.approx(sum(path.stat().st_size for path in written), rel=0.25)
    dataset = ca.VideoDataset.from_folder("videos", reader=eval(out.split("reader=")[1]))
    assert {Path(clip.name).stat().st_ino for clip, _ in dataset} == set(written.values())
    assert "Add --compact" in run("videos", "--crf", "15")[2]
