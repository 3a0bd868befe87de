"""Batches reuse memory, but never that of one which can still be seen."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors

import clipaug as ca

SHAPE = (2, 3, 160, 160)  # two of them make over 1 MiB
AUG = ca.Compose([ca.RandomHorizontalFlip(), ca.ToDtype(torch.float32)])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


class Numbered:
    """Each clip is filled with its index. All are one array, as from a reader with a buffer."""

    def __init__(self, length=48, dtype=torch.float32):
        self.length, self.buffer = length, torch.empty(SHAPE, dtype=dtype)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.buffer.fill_(index)


class Augmented(Numbered):
    def __getitem__(self, index):
        return AUG(super().__getitem__(index))


LOADERS = {
    "collate": lambda **given: DataLoader(Augmented(), 2, collate_fn=ca.collate, **given),
    "whole": lambda **given: ca.ClipLoader(Numbered(), AUG, batch_size=2, split=None, **given),
    "auto": lambda **given: ca.ClipLoader(Numbered(), AUG, batch_size=2, **given),
}
HOLDS = {
    "the batch": lambda batch: batch,
    "a view": lambda batch: batch[:, 1, 2, -1],
    "an array": lambda batch: batch.numpy()[:, 0, 0],
    "a capsule": lambda batch: torch.from_dlpack(batch[:, 0].numpy()),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", LOADERS)
def test_what_is_held_is_never_overwritten(name, workers):
    held, holds = {}, list(HOLDS.values())
    for number, batch in enumerate(LOADERS[name](num_workers=workers)):
        assert (batch.shape, batch.is_contiguous()) == ((2, *SHAPE), True)
        if number % 3 == 0:
            held[number] = holds[number % 4](batch)
    for number, part in held.items():
        assert [torch.as_tensor(clip).unique().item() for clip in part] == [
            2 * number,
            2 * number + 1,
        ]


def _file_of(batch):
    lines = Path("/proc/self/maps").read_text().splitlines()
    return next(line.split()[4] for line in lines if line.startswith(f"{batch.data_ptr():x}-"))


@on_linux
@pytest.mark.parametrize("name", ["collate", "whole"])
def test_a_worker_uses_a_few_files_for_all_batches(name):
    assert len({_file_of(batch) for batch in LOADERS[name](num_workers=1)}) <= 6


@on_linux
def test_a_batch_that_only_a_child_process_holds_is_safe():
    batches, (ready, go) = iter(LOADERS["collate"](num_workers=1)), os.pipe()
    batch = next(batches)
    if not (child := os.fork()):
        os.read(ready, 1)
        os._exit(int(batch.numpy().max()))
    del batch
    for _ in batches:
        pass
    os.write(go, b".")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    os.close(ready), os.close(go)


def test_all_batches_can_be_kept():
    batches = list(LOADERS["collate"](num_workers=1))
    assert torch.cat(batches).amax((1, 2, 3, 4)).tolist() == list(range(48))


_KILLED = """
from tests.loader.test_warm_memory import LOADERS
import multiprocessing, time
batches = iter(LOADERS["collate"](num_workers=2))
held = [next(batches) for _ in range(4)]
print(*(worker.pid for worker in multiprocessing.active_children()), flush=True)
time.sleep(60)
"""


def _shared_files(pid):
    try:
        return {
            line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "rw-s" in line
        }
    except OSError:
        return set()


@on_linux
def test_nothing_is_left_after_a_kill():
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", _KILLED], stdout=subprocess.PIPE, cwd=root) as job:
        processes = [job.pid, *map(int, job.stdout.readline().split())]
        files = set().union(*map(_shared_files, processes))
        for pid in processes:
            os.kill(pid, signal.SIGKILL)
    assert sum("clipaug batch" in line for line in files) >= 4
    # None has a name, so each goes with the last process that has it.
    assert all(line.endswith("(deleted)") for line in files)
    deadline = time.monotonic() + 10
    while any(map(_shared_files, processes)):
        assert time.monotonic() < deadline


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool, torch.int64, torch.bfloat16])
def test_collate_stacks_any_dtype_and_strides(dtype):
    clips = [(torch.rand(600, 2, 3, 200) * 2).to(dtype).permute(1, 2, 3, 0) for _ in range(3)]
    batch, masks = ca.collate([(clip, ca.Mask(clip[:, 0])) for clip in clips])
    assert torch.equal(batch, torch.stack(clips))
    assert torch.equal(masks.data, batch[:, :, 0])
    assert ca.collate([clip.float().requires_grad_() for clip in clips]).requires_grad


def test_collating_a_batchs_clips_copies_them():
    batch = next(iter(LOADERS["whole"](num_workers=0)))
    assert ca.collate(list(batch)).data_ptr() != batch.data_ptr()


def test_clips_that_end_at_different_sizes_are_explained():
    clips = [torch.zeros(SHAPE), torch.zeros(2, 3, 160, 170)]
    with pytest.raises(ValueError, match="cannot be stacked"):
        next(iter(ca.ClipLoader(clips, AUG, batch_size=2, num_workers=0)))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_of_odd_samples_harms_no_other(workers):
    clips = [torch.full(SHAPE, float(index)) for index in range(24)]
    clips[1] = tv_tensors.Video(clips[1])
    loader = ca.ClipLoader(clips, AUG, batch_size=4, num_workers=workers, split=None)
    values = [[float(clip.max()) for clip in batch] for batch in loader]
    assert values == torch.arange(24).view(6, 4).tolist()


@on_linux
def test_a_batch_that_has_moved_to_other_memory_is_not_taken_for_a_later_one():
    batches, kept = iter(LOADERS["collate"](num_workers=1)), []
    torch.multiprocessing.set_sharing_strategy("file_system")  # which the worker does not know of
    try:
        for batch in batches:
            kept.append(batch.share_memory_())
    finally:
        torch.multiprocessing.set_sharing_strategy("file_descriptor")
    assert torch.cat(kept).amax((1, 2, 3, 4)).tolist() == list(range(48))


def test_clips_that_end_in_different_dtypes_are_explained():
    clips = [torch.zeros(SHAPE, dtype=torch.uint8), torch.zeros(SHAPE)]
    with pytest.raises(ValueError, match="cannot be stacked"):
        next(iter(ca.ClipLoader(clips, ca.Resize(80), batch_size=2, num_workers=1, split=None)))
