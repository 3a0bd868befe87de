"""What targets add to the tracking workload."""

from __future__ import annotations

from functools import partial

import torch

import clipaug as ca
from benchmarks.measuring import print_table, race
from benchmarks.workloads import WORKLOADS, textured_clip

_BOXES = 50


def main(rounds: int, threads: int) -> None:
    torch.set_num_threads(threads)
    workload = WORKLOADS["tracking"]
    # One draw for all, since the order of the colour steps changes the cost more than boxes do.
    clip, aug = textured_clip(*workload.shape), partial(workload.pipeline(ca), seed=1)
    frames, ids = len(clip), [torch.arange(_BOXES)] * len(clip)
    generator = torch.Generator().manual_seed(0)
    boxes = list(
        torch.rand(frames, _BOXES, 4, generator=generator) * torch.tensor([1700, 800, 200, 280])
    )
    points = torch.rand(frames, _BOXES, 17, 2, generator=generator) * 1000
    mask = clip[:, 0] // 16
    wide_mask, flow = mask.long(), clip[1:, :2] / 16

    # Wrapping is part of the cost, as it is in a dataset.
    times = race(
        {
            "none": lambda: aug({"video": clip}),
            f"{_BOXES} boxes a frame, with ids": lambda: aug(
                {"video": clip, "boxes": ca.Boxes(boxes, "xywh", ids=ids)}
            ),
            f"{_BOXES} x 17 keypoints a frame": lambda: aug(
                {"video": clip, "points": ca.Keypoints(points)}
            ),
            "uint8 masks": lambda: aug({"video": clip, "masks": ca.Mask(mask)}),
            "int64 masks": lambda: aug({"video": clip, "masks": ca.Mask(wide_mask)}),
            "dense flow": lambda: aug({"video": clip, "flow": ca.Flow(flow)}),
        },
        rounds,
        seconds=1.0,
    )
    rows: list[dict[str, str | float]] = [
        {"targets": name, "ms": time, "added": f"{time / times['none'] - 1:+.0%}"}
        for name, time in times.items()
    ]
    print_table(f"The tracking workload with targets, {threads} thread(s)", rows)
