"""A batch with every kind of target, for the checks of what happens on a device."""

import torch

import clipaug as ca

TARGET_STEPS = [
    ca.RandomTemporalCrop(3, (1, 2)),
    ca.RandomTimeReversal(),
    ca.RandomHorizontalFlip(),
    ca.Drift(ca.RandomAffine(20)),
    ca.ElasticTransform(10.0, 2.0),
    ca.RandomResizedCrop(16),
    ca.SanitizeBoundingBoxes(min_visible=0.2),
    ca.ConvertBoundingBoxFormat("cxcywh", normalized=True),
    ca.PadBatch(5),
]


def with_targets(batch):
    """For (B, T, 3, H, W) of uint8. Everything is made on its device."""
    corner = batch[:, :, 0, :3, :2] / 16
    return {
        "video": batch,
        "boxes": ca.Boxes(torch.cat([corner, corner + 9], -1), ids=batch[:, :, 0, 0, :3].long()),
        "points": ca.Keypoints(corner, pairs=[(0, 2)]),
        "ids": ca.Mask(batch[:, :, :2].long() // 64, fill=-1),
        "planes": ca.Mask(batch > 99),
        "depth": ca.Map(batch[:, :, 0].float(), interpolation="bilinear"),
        "flow": ca.Flow(batch[:, 1:, :2] / 255),
        "sparse": ca.Flow(batch[:, 1:, :2] / 255, batch[:, 1:, 2] > 99, sparse=True),
        "actions": ca.Series(batch[:, :, 0, 0]),
        "label": ca.Label(batch[:, 0, 0, 0, 0].long() % 2, hflip=[(0, 1)]),
    }
