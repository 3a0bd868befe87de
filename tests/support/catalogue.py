"""An instance of every exported transform, with arguments other than the defaults."""

import torch

import clipaug as ca

EXAMPLES = [
    ca.CenterCrop((9, 7)),
    ca.Compose([ca.RandomCrop(8), ca.RandomHorizontalFlip()], layout="TCHW"),
    ca.Crop(1, 2, 9, 7),
    ca.Identity(),
    ca.Lambda(abs, pixels_only=True),
    ca.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4)),
    ca.Pad((1, 2, 3, 4), (0, 1, 0)),
    ca.PerBatch(ca.RandomCrop(6)),
    ca.PerFrame([ca.RandomCrop(6), ca.RandomVerticalFlip()]),
    ca.PILToTensor(),
    ca.RandomApply([ca.RandomVerticalFlip(1)], p=0.4),
    ca.RandomChoice([ca.Resize((6, 6)), ca.CenterCrop(6)], p=[1, 2]),
    ca.RandomCrop(12, padding=1, pad_if_needed=True, padding_mode="reflect"),
    ca.RandomHorizontalFlip(0.6),
    ca.RandomOrder([ca.Crop(0, 0, 8, 8), ca.RandomHorizontalFlip(1)]),
    ca.RandomResize(6, 12, "nearest"),
    ca.RandomResizedCrop((8, 6), (0.3, 1.0), (0.5, 2.0), "bicubic"),
    ca.RandomShortestSize([6, 8, 20], 22, antialias=False),
    ca.RandomVerticalFlip(0.6),
    ca.RandomZoomOut(1, (1.1, 2.0), p=0.8),
    ca.Resize(8, max_size=10),
    ca.ScaleJitter((12, 16), (0.5, 1.5), "nearest-exact"),
    ca.ToDtype(torch.float16, scale=True),
    ca.ToImage(),
    ca.ToLayout("CTHW"),
    ca.ToPILImage("RGB"),
    ca.ToTensor(),
]
