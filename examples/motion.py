"""What the training examples share: videos to learn from, a pipeline and a small model."""

import argparse
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image
from torch import nn

import clipaug as ca

PIPELINE = ca.Compose(
    [
        ca.RandomTemporalCrop(4, stride=2, if_short="loop"),
        ca.RandomResizedCrop(24, scale=(0.5, 1.0)),
        ca.RandomHorizontalFlip(),
        ca.ToDtype(torch.float32, scale=True),
        ca.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25)),
        ca.ToLayout("CTHW"),
    ]
)


def small_model(classes):
    return nn.Sequential(
        nn.Conv3d(3, 24, (2, 3, 3), stride=(1, 2, 2)),
        nn.ReLU(),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.BatchNorm1d(24),
        nn.Linear(24, classes),
    )


def write_videos(root, count=32):
    """Textures that slide across or down. No single frame tells the two classes apart."""
    rng = np.random.default_rng(0)
    for name, axis in (("across", 1), ("down", 0)):
        Path(root, name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            coarse = Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8))
            texture = np.array(coarse.resize((48, 48), Image.BICUBIC).convert("RGB"))
            speed = rng.choice([-2, 2])
            with av.open(str(Path(root, name, f"{number}.mp4")), "w") as file:
                stream = file.add_stream("mpeg4", rate=25, width=48, height=48)
                for at in range(12):
                    pixels = np.roll(texture, at * speed, axis)
                    file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
                file.mux(stream.encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("videos", help="the folder to write them to")
    write_videos(parser.parse_args().videos)
