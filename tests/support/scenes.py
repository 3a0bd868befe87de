"""A clip whose pixels say where they came from, and random chains to move it by."""

import torch

import clipaug as ca

FRAMES, HEIGHT, WIDTH = 5, 48, 64


def pixel_centres(height, width):
    return torch.meshgrid(torch.arange(width) + 0.5, torch.arange(height) + 0.5, indexing="xy")


def addressed_clip():
    """Channels: x, y, the frame's number, and 1. Interpolation keeps all four true."""
    x, y = pixel_centres(HEIGHT, WIDTH)
    return torch.stack([torch.stack([x, y, x * 0 + t, x * 0 + 1]) for t in range(FRAMES)])


def _warp(rand):
    return rand.choice(
        [
            ca.RandomRotation(180, "bilinear", fill=None),
            ca.RandomAffine(20, (0.1, 0.1), (0.8, 1.3), (-10, 10, -5, 5), "bilinear", None),
            ca.RandomPerspective(0.3, 1, fill=None),
        ]
    )


def _keeping_size(rand):
    return rand.choice([_warp(rand), ca.RandomHorizontalFlip(), ca.RandomVerticalFlip()])


def _step(rand, elastic, time):
    size = rand.randint(40, 80), rand.randint(40, 80)
    options = [
        _warp(rand),
        ca.RandomHorizontalFlip(1),
        ca.RandomVerticalFlip(1),
        ca.Resize(size, antialias=False),
        ca.RandomResizedCrop(size, (0.5, 1), antialias=False),
        ca.RandomSizeCrop(36, 70),
        ca.Pad((3, 0, 7, 5)),
        ca.RandomRotation(100, "bilinear", expand=True, fill=None),
        ca.PerFrame(_keeping_size(rand)),
        ca.Drift(rand.choice([_warp(rand), ca.RandomResizedCrop(size, (0.6, 1), antialias=False)])),
    ]
    if time:
        options += [ca.RandomTemporalCrop(3, (1, 2), if_short="loop"), ca.RandomTimeReversal(1)]
        options += [ca.RandomFrameDrop(0.4)]
    if elastic:
        options.append(ca.ElasticTransform(30.0, 4.0, fill=None))
    return rand.choice(options)


def random_geometry(rand, elastic=True, time=True):
    return [_step(rand, elastic, time) for _ in range(rand.randint(1, 4))]
