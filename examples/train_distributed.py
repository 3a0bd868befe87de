"""train.py on several ranks. The loader shares the videos out, with no sampler or set_epoch.

torchrun --standalone --nproc-per-node 2 examples/train_distributed.py videos/
"""

import argparse
import os

import torch
import torch.distributed as dist
from motion import PIPELINE, small_model

import clipaug as ca


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("videos")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--init-method", default="env://")
    options = parser.parse_args()

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu"
    if has_gpus:
        torch.cuda.set_device(device)

    torch.manual_seed(0)
    videos = ca.VideoDataset.from_folder(options.videos)
    common = {"batch_size": 8, "device": device, "seed": 0}
    train = ca.ClipLoader(videos, PIPELINE, shuffle=True, drop_last=True, **common)
    model = small_model(len(videos.classes)).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)

    backend = "nccl" if has_gpus else "gloo"
    dist.init_process_group(backend, options.init_method, rank=rank, world_size=ranks)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for _ in range(options.epochs):
        for clips, labels in train:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(parallel(clips), labels).backward()
            optimiser.step()

    # Each video counts once, so ranks may get unequal numbers of batches: sum up afterwards.
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    with torch.no_grad():
        for clips, labels in ca.ClipLoader(videos, PIPELINE, shard="exact", **common):
            counts[0] += (model.eval()(clips).argmax(1) == labels).sum()
            counts[1] += len(labels)
    dist.all_reduce(counts)
    if rank == 0:
        print(f"{len(train)} batches on each of {ranks} ranks; {counts[0]} of {counts[1]} right")
    del parallel  # it holds the group, whose threads abort the process if they outlive Python
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
