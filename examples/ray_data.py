"""A pipeline in Ray Data's map_batches, on a Ray that stays within this machine.

python examples/ray_data.py videos/
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
from motion import PIPELINE

import clipaug as ca


def augment(rows, pipeline, epoch):
    """Seeds by row make a clip the same however Ray cuts its batches, and when it retries one."""
    torch.set_num_threads(1)  # Ray gives each task one core
    seeds = [(epoch, index) for index in rows["index"]]
    clips = pipeline([ca.open(path) for path in rows["path"]], seeds=seeds)
    return {"index": rows["index"], "clip": clips.numpy()}


def start_local_ray(scratch):
    """On a cluster, ray.init() takes the place of this."""
    # Without this file at home, Ray asks cloud metadata servers where it runs, statistics or not.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    os.environ["HOME"] = scratch
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system: listen on loopback
    import ray

    size = 200 << 20
    ray.init(
        "local", num_cpus=1, include_dashboard=False, object_store_memory=size, _temp_dir=scratch
    )
    return ray


def main():
    videos = ca.VideoDataset.from_folder(Path(sys.argv[1]).absolute())
    rows = [{"index": index, "path": videos.path(index)} for index in range(len(videos))]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        ray = start_local_ray(scratch)
        try:
            table = ray.data.from_items(rows, override_num_blocks=2)
            clips = table.map_batches(augment, batch_size=16, fn_args=(PIPELINE, 0))
            same = 0
            for row in clips.iter_rows():
                here = PIPELINE(videos[row["index"]][0], seed=(0, row["index"]))
                same += (here.numpy() == row["clip"]).all()
            print(f"{same} of {len(videos)} clips are the same as in this process")
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main()
