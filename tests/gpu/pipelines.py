"""Steps that between them need every Triton kernel and every statistic."""

import os

import clipaug as ca

MIXING = [ca.MixUp(labels_getter=None), ca.CutMix(labels_getter=None)]
ON_ONE_CLIP = [
    ca.RandomAffine(20, interpolation="bilinear", fill=1),
    ca.GaussianBlur((7, 5), (1.0, 2.0)),
    ca.RandomAdjustSharpness(1.7, p=1),
    ca.ColorJitter(0.4, 0.4, 0.4, 0.1, statistics="clip"),
    ca.RandomAutocontrast(p=1),
    ca.RandomEqualize(p=1),
    ca.GaussianNoise(),
    ca.RandomErasing(p=1),
]

# Frame sizes before and after resizes whose weights do not fit in a block's shared memory.
LONG_RESIZES = [
    ((720, 1280), (4, 4)),
    ((601, 777), (1, 1)),
    ((5, 65536), (9, 3)),
    ((65536, 3), (300, 1)),
    ((4001, 30), (13, 30)),
    ((1, 3001), (40, 7)),
]


def sized(on_a_card, in_rehearsal):
    return in_rehearsal if "CLIPAUG_REHEARSAL" in os.environ else on_a_card
