"""The workloads on the CPU, one clip a call."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torchvision.transforms import v2

import clipaug as ca
from benchmarks import floor, peers
from benchmarks.measuring import Contender, peak_mb, print_table, race
from benchmarks.workloads import Workload, textured_clip

_OURS = ("clipaug planar", "clipaug packed")


def _contenders(workload: Workload, clip: torch.Tensor, threads: int) -> dict[str, Contender]:
    ours, theirs = workload.pipeline(ca), workload.pipeline(v2)
    on_pillow, kornia = peers.OnPillow(workload), peers.kornia(workload)
    packed, images, floats = peers.packed(clip), peers.as_images(clip), clip[None] / 255
    contenders = {
        "clipaug planar": lambda: ours(clip),
        "clipaug packed": lambda: ours(packed),
        "torchvision planar": lambda: theirs(clip),
        "torchvision packed": lambda: theirs(packed),
        "torchvision PIL": lambda: on_pillow(images),
        "albumentations": peers.albumentations(workload, clip, threads),
        "kornia": kornia and (lambda: kornia(floats)),
        "DALI": peers.dali(workload, clip, threads),
    }
    return {name: call for name, call in contenders.items() if call}


def main(workloads: Sequence[Workload], rounds: int, threads: int) -> None:
    torch.set_num_threads(threads)
    timings, memories = [], []
    for workload in workloads:
        clip = textured_clip(*workload.shape)
        contenders = _contenders(workload, clip, threads)
        read, written = floor.bytes_moved(workload.pipeline(ca), clip)
        times = race(
            {**contenders, "floor": floor.read_and_write(read, written)},
            rounds,
            seconds=workload.turn_seconds,
        )
        ours = max(times[name] for name in _OURS)
        fastest_peer = min(times[name] for name in contenders if name not in (*_OURS, "DALI"))
        ratios = {
            "speed-up": f"{fastest_peer / ours:.1f}x",
            "over floor": f"{ours / times['floor']:.1f}x",
        }
        timings.append({"workload": workload.name, **ratios, **times})
        peaks = {
            name: max(peak_mb(call) for _ in range(3))
            for name, call in contenders.items()
            if name != "DALI"  # it keeps its buffers from call to call
        }
        memories.append({"workload": workload.name, "output": written / 1e6, **peaks})
    print_table(f"Milliseconds a clip, {threads} thread(s)", timings)
    print_table("Peak memory of a call, MB", memories)
