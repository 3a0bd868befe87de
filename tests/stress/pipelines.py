"""Calls that between them go through every cache, pool and lock."""

import functools
import sys

import torch
from torchvision.transforms import v2

import clipaug as ca
from clipaug import compiler
from clipaug.plan import fusion
from tests.support.clips import MEAN, STD, as_images, noise
from tests.support.videos import write_frames, write_video


class OwnJitter(v2.ColorJitter):
    """A subclass is not converted, so it draws from torch's global generator."""


def calls(folder):
    """Functions of a seed, each of which gives tensors."""
    clip, large = noise(4, 3, 40, 56), noise(2, 3, 240, 320)
    crop = ca.Compose([ca.RandomCrop(24), ca.RandomHorizontalFlip()])
    pooled = ca.Compose([ca.RandomResizedCrop(224), ca.ToTensor(), ca.Normalize(MEAN, STD)])
    policy = ca.Compose([ca.RandomTemporalCrop(2), ca.TimmRandAugment(), ca.RandomErasing()])
    moving = ca.Compose([ca.RandomResizedCrop(24), ca.RandomRotation(20), ca.RandomVerticalFlip()])
    foreign = ca.Compose([crop, OwnJitter(0.5, 0.5)])
    on_torch = ca.Compose([moving, ca.GaussianNoise()], backend="torch")
    targets = ca.Mask(clip[:, 0] // 64), ca.Boxes([[[4, 6, 40, 30]]] * 4)
    path, frames = write_video(folder / "a.mp4"), write_frames(folder / "frames", 6)
    video, cache = ca.open(path), ca.DecodedCache(folder / "cache", 32)
    in_worker, on_device = moving.split()

    def with_targets(seed):
        moved, mask, boxes = moving(clip, *targets, seed=seed)
        return moved, mask.data, boxes.data

    return [
        lambda seed: crop(clip, seed=seed),
        lambda seed: pooled(large, seed=seed),
        lambda seed: policy(torch.stack([clip, clip]), seed=seed),
        lambda seed: foreign(clip, seed=seed),
        lambda seed: on_torch(clip, seed=seed),
        lambda seed: ca.ToImage()(moving(as_images(clip), seed=seed)),
        lambda seed: on_device(ca.collate([in_worker(clip, seed=seed)])),
        lambda seed: policy(video, seed=seed),
        lambda seed: policy(ca.open(frames), seed=seed),
        lambda seed: policy(cache.open(path), seed=seed),
        with_targets,
    ]


def package_caches():
    """Every `functools` cache of a module or class of clipaug, by name."""
    modules = [own for name, own in list(sys.modules.items()) if name.startswith("clipaug.")]
    classes = [own for each in modules for own in vars(each).values() if isinstance(own, type)]
    values = [own for holder in (*modules, *classes) for own in vars(holder).values()]
    return {
        f"{cache.__module__}.{cache.__name__}": cache
        for cache in (own.__func__ if type(own) is staticmethod else own for own in values)
        if isinstance(cache, functools._lru_cache_wrapper)
        and cache.__module__.startswith("clipaug.")
    }


def empty_caches():
    fusion._templates.kept.clear()
    compiler._schedules.kept.clear()
    for cache in package_caches().values():
        if cache.cache_parameters()["maxsize"]:  # the others hold facts of the machine
            cache.cache_clear()
