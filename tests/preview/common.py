"""Reading a preview's pictures back."""

import numpy as np
import torch

import clipaug as ca

# Shown at this height, pictures are not resized, and so can be compared exactly.
SIDE = 48
SAMPLE = ca.example_sample(6, (SIDE, 84))
CLIP = SAMPLE["video"]


def show(pipeline, clip=CLIP, n=2, **options):
    return ca.preview(pipeline, clip, n, **{"height": SIDE, "outline": False, **options})


def panels(shown):
    return [panel for group in shown._groups for panel in group]


def titles(shown):
    return [panel.title for panel in panels(shown)]


def pixels(panel, strip=0):
    """(T, 3, H, W)"""
    return torch.from_numpy(np.stack(panel.strips[strip])).permute(0, 3, 1, 2)


def distance(panel, clip):
    assert pixels(panel).shape == clip.shape
    return (pixels(panel).float() - clip.float()).abs().max().item()


def where(picture, colour, slack=12):
    """(x, y) of the pixels of a (3, H, W) picture that have about this colour."""
    is_near = (picture.int() - torch.tensor(colour)[:, None, None]).abs().amax(0) <= slack
    return is_near.nonzero().flip(1)


def extent(points):
    return [*points.amin(0).tolist(), *(points.amax(0) + 1).tolist()]
