"""Errors reach the caller, and nothing is left behind."""

import errno
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import torch
from torch.utils.data import TensorDataset

import clipaug as ca
from clipaug.io.lazy import SubClip
from tests.loader.common import AUG, CLIP, PERSISTENT, PROCESSES, THREADS, Calling, Same, rows, ways
from tests.loader.test_order import loader, wanted
from tests.support.clips import noise
from tests.support.videos import write_video


def _held():
    shared = re.findall(r"/dev/shm/torch_\S+", Path("/proc/self/maps").read_text())
    workers = {child.pid for child in multiprocessing.active_children()}
    return {*threading.enumerate(), *workers, *shared}


@contextmanager
def nothing_left():
    before = _held()
    yield
    assert not {each for each in _held() - before if isinstance(each, int)}
    for _ in range(200):  # the threads of multiprocessing's queues end by themselves
        if not _held() - before:
            return
        time.sleep(0.05)
    assert not _held() - before


class Odd(Exception):
    def __init__(self, code, text):
        super().__init__(code, text)


def _failing(error):
    def read_the_sample(index):
        if index == 6:
            raise error
        return CLIP, index

    return Calling(read_the_sample)


@ways()
@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (KeyError("gone"), KeyError),
        (Odd(3, "gone"), RuntimeError),
        (StopIteration("gone"), RuntimeError),
    ],
)
def test_an_error_has_its_index_and_traceback(way, error, kind):
    with nothing_left():
        batches = iter(loader(_failing(error), **way))
        assert len(next(batches)[0]) == 4
        with pytest.raises(kind, match=r"at sample 6: .*gone") as caught:
            next(batches)
    assert "in read_the_sample" in "".join(traceback.format_exception(caught.value))


@ways()
@pytest.mark.parametrize("split", ["auto", None])
def test_a_pipelines_error_names_its_sample_or_batch(way, split):
    sizes = Calling(lambda index: CLIP[..., : 5 if index == 6 else 50])
    with pytest.raises(ValueError, match="at sample 6: RandomCrop"):
        list(loader(sizes, ca.RandomCrop(8), split=split, **way))
    with pytest.raises(ValueError, match=r"samples \[4, 5, 6, 7\]: .*cannot be stacked"):
        list(loader(sizes, ca.RandomHorizontalFlip(), split=split, **way))


@ways()
def test_a_streams_error_has_its_position(way):
    class Stream:
        def __iter__(self):
            return (1 / (6 - at) for at in range(9))

    with pytest.raises(ZeroDivisionError, match="at sample 6"):
        list(loader(Stream(), None, **{**way, "num_workers": min(way["num_workers"], 1)}))


def test_what_cannot_be_pickled_raises_instead_of_hanging():
    class Local(Exception):
        pass

    with pytest.raises(RuntimeError, match="at sample 6: gone"):
        list(loader(_failing(Local("gone")), **PROCESSES))
    with pytest.raises(TypeError, match="cannot pickle"):
        list(loader(Calling(lambda index: threading.Lock()), None, **PROCESSES))


@pytest.mark.parametrize("transform", [None, AUG])
def test_too_little_shared_memory_says_so(transform):
    def limit(_):  # shared memory is files
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    with pytest.raises(RuntimeError, match=r"too little shared memory.*shm-size") as caught:
        list(loader(Same(), transform, worker_init_fn=limit, **PROCESSES))
    assert not Path("/dev/shm", re.search(r"</(torch_\w+)>", str(caught.value))[1]).exists()


@ways("threads", "processes", "persistent")
def test_an_early_break(way):
    with nothing_left():
        each = loader(Same(999), **way)
        for _ in each:
            break
        if way is PERSISTENT:
            del each
        del _


@ways("threads", "persistent")
def test_close_ends_an_epoch_that_is_still_held(way):
    with nothing_left(), loader(Same(999), **way) as each:
        batches = iter(each)
        next(batches)
    assert list(batches) == []


@ways("processes", "persistent")
def test_a_killed_worker(way):
    is_fatal = torch.ones((), dtype=torch.bool).share_memory_()

    def read(index):
        if index == 6 and is_fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return CLIP, index

    with nothing_left(), loader(Calling(read), **way) as each:
        with pytest.raises(RuntimeError, match=r"killed by signal|exited unexpectedly"):
            list(each)
        is_fatal.zero_()
        assert rows(each) == wanted(1)


@ways("persistent")
def test_a_worker_that_is_killed_between_epochs_is_replaced(way):
    with nothing_left(), loader(Calling(lambda index: (CLIP, index)), **way) as each:
        others = set(multiprocessing.active_children())
        list(each)
        worker = (set(multiprocessing.active_children()) - others).pop()
        with suppress(RuntimeError):  # from torch's signal handler
            worker.kill()
            time.sleep(1)
        assert rows(each) == wanted(1)


def test_a_timeout_on_threads():
    stuck = threading.Event()
    with nothing_left():
        with pytest.raises(RuntimeError, match=r"timed out after 0\.05 seconds"):
            list(loader(Calling(lambda index: stuck.wait()), None, timeout=0.05, **THREADS))
        stuck.set()


_INTERRUPTED = """
import multiprocessing, threading, time, torch, clipaug as ca
def slowly(sample):
    time.sleep(0.01)
    return sample
for kind in ("threads", "processes"):
    try:
        loader = ca.ClipLoader(torch.zeros(10**6, 9), slowly, num_workers=2, worker_type=kind)
        for number, batch in enumerate(loader):
            if number == 9:
                print("running", flush=True)
    except KeyboardInterrupt:
        ours = [each for each in threading.enumerate() if each.name.startswith("clipaug")]
        print(ours + multiprocessing.active_children(), flush=True)
unfinished = [iter(ca.ClipLoader(range(99), worker_type=each)) for each in ("threads", "processes")]
[*map(next, unfinished)]
"""


def test_ctrl_c_and_leaving_in_mid_epoch():
    command = [sys.executable, "-c", _INTERRUPTED]
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, preexec_fn=default, **options) as script:
        for _ in range(2):
            assert script.stdout.readline() == "running\n"
            os.killpg(script.pid, signal.SIGINT)  # as a terminal does
            assert script.stdout.readline() == "[]\n"
        assert script.wait(60) == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(script.pid, 0)


def _private_mb(process="self"):
    text = Path(f"/proc/{process}/smaps_rollup").read_text()
    return int(re.search(r"Private_Dirty:\s+(\d+)", text)[1]) / 1024


@pytest.mark.slow
@ways("threads", "processes")
def test_memory_and_files_stay_flat_over_10000_batches(way):
    clips = noise(1, 1, 3, 40, 40).expand(11_000, -1, -1, -1, -1)
    readings = []
    for number, _ in enumerate(
        loader(TensorDataset(clips), ca.RandomCrop(32), batch_size=1, **way)
    ):
        if number in (900, 10_900):
            pids = ["self", *(child.pid for child in multiprocessing.active_children())]
            readings.append(
                [(_private_mb(pid), len(os.listdir(f"/proc/{pid}/fd"))) for pid in pids]
            )
    for (memory, files), (later_memory, later_files) in zip(*readings, strict=True):
        assert later_memory - memory < 10  # the batches add up to 30 MB
        assert later_files - files < 12


@pytest.mark.slow
def test_workers_share_an_index_of_a_million_paths():
    videos = ca.VideoDataset([f"videos/{at:07}.mp4" for at in range(10**6)], reader=len)

    class Spread(Same):
        def __getitems__(self, indices):
            for index in indices:
                videos.path(index)
            return [_private_mb()] * len(indices)

    way = {**PROCESSES, "num_workers": 4}
    gauge = lambda sizes: sizes[0]  # noqa: E731
    sizes = list(
        loader(Spread(10**6), None, batch_size=2000, shuffle=True, collate_fn=gauge, **way)
    )
    assert max(sizes[-4:]) - min(sizes[8:12]) < 8  # a list of them would add 20 MB to each


@pytest.mark.parametrize("split", ["auto", None])
@pytest.mark.parametrize(
    "error",
    [OSError(errno.EMFILE, "Too many open files"), MemoryError("none left"), ca.ReadError("cut")],
    ids=lambda error: type(error).__name__,
)
@ways("inline", "threads")
def test_only_a_files_own_fault_is_skipped(way, error, split, tmp_path):
    class Failing(SubClip):
        def _decode(self, frames, region):
            raise error

        _stream = _decode

    video = ca.open(write_video(tmp_path / "a.mp4", 2))
    reader = lambda path: Failing(video, range(2)) if path.endswith("bad.mp4") else video  # noqa: E731
    videos = ca.VideoDataset(["good.mp4", "bad.mp4"], [0, 1], reader=reader, skip_bad=True)
    each = loader(videos, split=split, **way)
    if isinstance(error, ca.ReadError):
        with pytest.warns(UserWarning, match="Skipping"):
            assert next(iter(each))[1].tolist() == [0, 0]
        return
    with pytest.raises(type(error), match="at sample 1") as caught:
        list(each)
    assert getattr(caught.value, "errno", None) == getattr(error, "errno", None)
    assert videos.skipped == []


def test_too_few_descriptors_are_not_blamed_on_shared_memory():
    def read(_):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            return CLIP.clone().share_memory_()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    with pytest.raises(RuntimeError, match="Too many open files") as caught:
        list(loader(Calling(read), None, **PROCESSES))
    assert "shm-size" not in str(caught.value)
