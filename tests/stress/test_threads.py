"""One pipeline on many threads, and forks while they are busy."""

import itertools
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import clipaug as ca
from tests.stress.pipelines import OwnJitter, calls, empty_caches
from tests.support.clips import noise
from tests.support.effort import EFFORT
from tests.support.forks import ending_of
from tests.support.steps import assert_same
from tests.support.videos import write_frames, write_video


@pytest.fixture(autouse=True)
def _crowded(monkeypatch):
    monkeypatch.setenv("CLIPAUG_THREADS", "3")
    interval, threads = sys.getswitchinterval(), torch.get_num_threads()
    sys.setswitchinterval(1e-5)
    torch.set_num_threads(1)  # as in a DataLoader's worker, since OpenMP does not survive a fork
    yield
    sys.setswitchinterval(interval)
    torch.set_num_threads(threads)


@contextmanager
def busy_with(functions, threads):
    stop = threading.Event()

    def work(first):
        for number in itertools.count(first):
            if stop.is_set():
                return
            functions[number % len(functions)](number)

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(work, 3 * first) for first in range(threads)]
        try:
            yield
        finally:
            stop.set()
        for each in running:
            each.result()


def test_eight_threads_give_what_one_does(tmp_path):
    cases = list(itertools.product(calls(tmp_path), range(16)))
    wanted = [call(seed) for call, seed in cases]
    for _ in range(2 * EFFORT):
        empty_caches()
        shutil.rmtree(tmp_path / "cache")
        with ThreadPoolExecutor(8) as pool:
            assert_same(list(pool.map(lambda case: case[0](case[1]), cases)), wanted)


def test_unseeded_calls_leave_seeded_ones_alone_and_never_repeat():
    clip, foreign = noise(1, 3, 8, 8), ca.Compose([OwnJitter(0.5, 0.5, 0.5)])
    wanted, drawn = foreign(clip, seed=0), []
    with busy_with([lambda _: drawn.append(ca.RandomRotation(90).sample(clip)._ops)], 2):
        for _ in range(100):
            assert_same(foreign(clip, seed=0), wanted)
    assert len(set(drawn)) == len(drawn) > 0


def test_forking_while_threads_are_busy(tmp_path):
    functions, clip = calls(tmp_path), noise(1, 3, 8, 8)
    wanted = [call(1) for call in functions]

    def in_child():
        assert_same([call(1) for call in functions], wanted)
        ca.RandomCrop(4)(clip)

    with busy_with([*functions, lambda _: ca.RandomCrop(4)(clip)], 4):
        for _ in range(4 * EFFORT):
            assert ending_of(in_child) == 0


def test_forking_while_a_step_holds_the_generator():
    inside, forked, clip = threading.Event(), threading.Event(), noise(1, 3, 8, 8)

    class Slow(OwnJitter):
        def forward(self, clip):
            inside.set()
            forked.wait(0.2)
            return clip

    def in_child():
        assert torch.equal(torch.get_rng_state(), state)
        ca.Compose([OwnJitter(0.5)])(clip)

    state = torch.get_rng_state()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ca.Compose([Slow()]), clip, seed=0)
        inside.wait()
        assert ending_of(in_child) == 0
        forked.set()


_COLD = """
import sys, threading, time
import clipaug as ca
from tests.support.forks import ending_of

class Pausing:
    def find_spec(self, name, *_):
        if name == awaited:
            importing.set()
            time.sleep(0.1)

sys.meta_path.insert(0, Pausing())
for awaited, use in {
    "clipaug.io.video": lambda: ca.open(sys.argv[1]),
    "PIL.WebPImagePlugin": lambda: ca.open(sys.argv[2]),
    "clipaug.backends.native.memory": lambda: ca.Resize(8)(ca.open(sys.argv[1])),
}.items():
    assert awaited not in sys.modules, awaited
    importing = threading.Event()
    (thread := threading.Thread(target=use)).start()
    assert importing.wait(60), awaited
    assert ending_of(use) == 0, awaited
    thread.join()
"""


def test_forking_while_a_first_call_imports(tmp_path):
    sources = write_video(tmp_path / "a.mp4"), write_frames(tmp_path / "frames", 2)
    command = [sys.executable, "-c", _COLD, *sources]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
