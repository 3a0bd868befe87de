"""100,000 calls, with ever-changing sizes and arguments, hold no more than the first 40,000."""

import gc
import os
import random
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import clipaug as ca
from tests.support.clips import as_images, noise
from tests.support.videos import write_video

PIXELS = noise(6, 3, 400, 400)
MOST_BLOCKS, MOST_BYTES = 10_000, 16 << 20


def held():
    """Python's objects, resident bytes, open files and threads."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    handles = len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))
    return sys.getallocatedblocks(), pages * os.sysconf("SC_PAGE_SIZE"), handles


def growth(call, counts):
    """The most of each after the first half of `counts`, less the most within it.

    Bounded caches fill and are emptied, so one reading would say little.
    """
    readings = []
    for count in counts:
        for _ in range(count):
            call()
        readings.append(held())
    early, late = readings[: len(counts) // 2], readings[len(counts) // 2 :]
    return [max(own[at] for own in late) - max(own[at] for own in early) for at in range(3)]


def changing_calls(video):
    rand = random.Random(0)
    side = lambda most=40: rand.randint(8, most)  # noqa: E731
    shared = ca.Compose([ca.RandomResize(8, 40), ca.RandomHorizontalFlip(), ca.ToTensor()])
    policy = ca.Compose([ca.RandAugment(1), ca.UniformTemporalSubsample(2)])

    compact = ca.DecodedCache(video.parent / "cache", 32, compact=True)
    blurs = [ca.UnsharpMask(), ca.RandomKernelBlur(walk=1), ca.MedianBlur(p=1), ca.CLAHE(p=1)]
    degrading = ca.Compose([ca.RandomChoice(blurs), ca.Resize((32, 96), "nearest"), ca.ToPatches()])

    def with_targets(clip):
        boxes = ca.Boxes([[[1, 1, 7, 7]]] * len(clip))
        return shared(clip, ca.Mask(clip[:, 0], fill=side(255)), boxes)

    weights = {
        shared: 45,
        lambda clip: [ca.CenterCrop(side())(clip, seed=0) for _ in range(3)]: 10,
        lambda clip: ca.Compose([shared, ca.Normalize([rand.random()], [1])])(clip): 10,
        policy: 20,
        lambda clip: shared(as_images(clip[:1])): 5,
        lambda clip: ca.RandomResizedCrop(side())([clip, clip[..., 1:]]): 5,
        lambda clip: ca.Compose([shared], backend="torch")(clip): 3,
        with_targets: 2,
        lambda clip: ca.Resize((side(700), 600))(clip): 0.5,
        lambda clip: shared(ca.open(video)[side(20) :][:1]): 0.2,
        lambda clip: shared(compact.open(video)[side(20) :][:1]): 0.1,
        lambda clip: shared(ca.open(video.read_bytes()).at([rand.random() / 2])): 0.1,
        lambda clip: ca.from_dict([{"type": "Resize", "size": side()}])(clip): 1,
        lambda clip: ca.Multiply(torch.rand(side(), side()))(clip): 0.5,
        lambda clip: shared(clip, ca.Scaled(clip, 1), ca.Camera(torch.eye(3), flip="negate")): 0.5,
        lambda clip: degrading(PIXELS[:2, :, :40, : 32 + side(200)]): 0.2,
        lambda clip: ca.collate([PIXELS[:, :, : 100 + side(300)]] * 2): 0.5,
    }
    functions, chances = list(weights), list(weights.values())

    def call():
        clip = PIXELS[: rand.randint(1, 6), :, : side(60), : side(60)]
        rand.choices(functions, chances)[0](clip)

    return call


def test_memory_stays_flat(tmp_path):
    torch.manual_seed(0)
    call = changing_calls(write_video(tmp_path / "a.mp4"))
    blocks, resident, handles = growth(call, [2000] * 20 + [3000] * 20)
    print(f"grew by {blocks} objects, {resident} bytes and {handles} files or threads")
    assert blocks < MOST_BLOCKS
    assert resident < MOST_BYTES
    assert handles <= 0


def test_a_workers_shared_files_stay_few():
    def collate_and_report(samples):
        return ca.collate(samples), held()

    clips = [PIXELS[:, :, : 100 + size] for size in random.Random(0).choices(range(300), k=300)]
    pairs = [clip for clip in clips for _ in range(2)]
    loader = DataLoader(pairs, 2, num_workers=1, collate_fn=collate_and_report)
    _, resident, handles = zip(*(reading for _, reading in loader), strict=True)
    assert max(handles[150:]) <= max(handles[:150]) + 4  # a few batches are under way
    assert max(resident[150:]) < max(resident[:150]) + MOST_BYTES


def test_keeping_a_little_of_each_call_would_show():
    kept = []
    blocks, resident, _ = growth(lambda: kept.append(bytearray(b"x" * 1000)), [40_000, 60_000])
    assert blocks > MOST_BLOCKS
    assert resident > MOST_BYTES
