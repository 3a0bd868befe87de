"""`RandomIoUCrop` draws what a look at every box would, and looks at few."""

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.ops import box_iou

import clipaug as ca

HEIGHT, WIDTH = 180, 320
CLIP = torch.zeros((), dtype=torch.uint8).expand(32, 3, HEIGHT, WIDTH)


def _corners(frames, count, longest):
    generator = torch.Generator().manual_seed(0)
    sides = torch.randint(2, longest, (frames, count, 2), generator=generator)
    room = torch.tensor([WIDTH, HEIGHT]) - sides
    starts = (torch.rand(frames, count, 2, generator=generator) * room).floor()
    return torch.cat([starts, starts + sides], -1)


class Exhaustive(ca.Transform):
    def draw(self, rng, spec):
        boxes = spec.targets[1].data.flatten(0, 1).double()
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
        while (least := rng.choice((0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0))) < 1:
            for _ in range(40):
                height, width = (int(side * rng.uniform(0.3, 1.0)) for side in spec.size)
                if not 0.5 <= width / height <= 2:
                    continue
                top = int((HEIGHT - height) * rng.uniform())
                left = int((WIDTH - width) * rng.uniform())
                right, bottom = left + width, top + height
                centred = boxes[(x > left) & (x < right) & (y > top) & (y < bottom)]
                if (
                    box_iou(centred, boxes.new_tensor([[left, top, right, bottom]])) >= least
                ).any():
                    return ca.Crop(top, left, height, width)
        return None


@pytest.mark.parametrize("longest", [40, HEIGHT])
def test_draws_are_those_of_a_search_of_all_boxes(longest):
    sample = CLIP[:2], ca.Boxes(_corners(2, 30, longest))
    for seed in range(40):
        ours, wanted = (t.sample(sample, seed=seed) for t in (ca.RandomIoUCrop(), Exhaustive()))
        assert (ours.output_size, ours.matrix.tolist()) == (
            wanted.output_size,
            wanted.matrix.tolist(),
        )


@pytest.mark.parametrize(("right", "crops"), [(WIDTH * 0.3, True), (WIDTH * 0.3 - 1e-6, False)])
def test_an_overlap_that_is_just_enough(right, crops):
    boxes = ca.Boxes(torch.tensor([[0, 0, right, HEIGHT]], dtype=torch.float64))
    whole_frame = ca.RandomIoUCrop(1, 1, sampler_options=[0.3], trials=1)
    assert ("Crop" in repr(whole_frame.sample(CLIP, boxes))) is crops


def test_a_draw_sees_torchvisions_boxes_cut_to_the_picture():
    corners = torch.tensor([[-300.0, 20, 150, 170]])
    theirs = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(HEIGHT, WIDTH))
    for seed in range(5):
        plans = [ca.RandomIoUCrop().sample(CLIP, b, seed=seed) for b in (theirs, ca.Boxes(corners))]
        assert plans[0] == plans[1]


def test_a_crowd_of_small_boxes_is_not_searched_on_each_trial(monkeypatch):
    boxes, intersected, minimum = ca.Boxes(_corners(32, 2000, 20)), [], np.minimum
    monkeypatch.setattr(np, "minimum", lambda a, b: intersected.append(a.size) or minimum(a, b))
    trials = 0
    for seed in range(5):
        intersected.clear()
        ca.RandomIoUCrop().sample(CLIP, boxes, seed=seed)
        assert sum(intersected) <= 2 * 32 * 2000  # one x and one y of each box
        trials += len(intersected) // 2
    assert trials > 100
