"""On each kind of input, a twin gives torchvision's result, or differs as the docs say."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import as_array, noise

F, TF = ca.functional, v2.functional
SIZE = 30, 44
CLIP = noise(4, 3, *SIZE)
IMAGE = tv_tensors.Image(CLIP[0])
CORNERS = torch.tensor([[9.0, 6, 30, 21], [20, 12, 41, 27]])
# Inside, overhanging, outside, thin, flat, and inside out. Odd sides put centres between pixels.
AWKWARD = torch.tensor(
    [[3, 4, 20, 21], [0, 2, 50, 33], [46, 31, 51, 40], [5, 5, 7, 25], [4, 9, 30, 9], [20, 20, 9, 9]]
)
FORMATS = "XYXY", "XYWH", "CXCYWH"
BILINEAR, BICUBIC = ca.InterpolationMode.BILINEAR, ca.InterpolationMode.BICUBIC
FIELD = (noise(1, *SIZE, 2) / 255 - 0.5) / 3

GEOMETRY = [
    v2.RandomHorizontalFlip(1),
    v2.RandomVerticalFlip(1),
    v2.Resize((20, 61)),
    v2.CenterCrop((24, 34)),
    v2.CenterCrop((36, 50)),
    v2.Pad((1, 2, 3, 4)),
    v2.Pad((-2, 3)),
    v2.RandomRotation((25, 25), BILINEAR),
    v2.RandomAffine((10, 10), None, (1.2, 1.2), (5, 5, 3, 3), BILINEAR, center=(20, 12)),
    v2.RandomShortestSize(20, 25),
    v2.ScaleJitter((20, 20), (1, 1)),
]
COLOUR = [
    v2.ColorJitter(hue=(0.2, 0.2)),
    v2.RandomInvert(1),
    v2.RandomAutocontrast(1),
    v2.RandomAdjustSharpness(2, 1),
    v2.GaussianBlur(5, 1.0),
    v2.Normalize([0.5], [0.6]),
    v2.ToDtype(torch.float64),
]


def _named(step):
    return type(step).__name__


def _boxes(corners, format="XYXY", dtype=torch.float32, mode="soft"):
    data = TF.convert_bounding_box_format(corners, "XYXY", format).to(dtype)
    return tv_tensors.BoundingBoxes(data, format=format, canvas_size=SIZE, clamping_mode=mode)


def _points(data):
    return tv_tensors.KeyPoints(data, canvas_size=SIZE)


def _assert_alike(ours, theirs, within=0.0):
    assert type(ours) is type(theirs)
    for name in ("format", "canvas_size", "clamping_mode"):
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=within)


@pytest.mark.parametrize("step", GEOMETRY + COLOUR, ids=_named)
def test_pictures_keep_their_class(step):
    for pixels in (CLIP[0], CLIP[:1], CLIP, CLIP[None]):
        for wrap in (torch.clone, tv_tensors.Image, tv_tensors.Video)[: pixels.ndim - 1]:
            picture = wrap(pixels / 255)
            _assert_alike(ca.Compose([step])(picture), step(picture), 1e-3)


def test_the_class_of_a_picture_that_gains_or_loses_frames():
    class Footage(tv_tensors.Video):
        pass

    three, one = ca.UniformTemporalSubsample(3), ca.UniformTemporalSubsample(1)
    assert type(ca.PerFrame(lambda frame: frame)(tv_tensors.Image(CLIP))) is tv_tensors.Image
    assert type(three(IMAGE)) is type(ca.Pad(1)([IMAGE, IMAGE])) is tv_tensors.Video
    assert type(one(IMAGE)) is type(three(tv_tensors.Image(CLIP))) is tv_tensors.Image
    assert type(ca.Pad(1)([tv_tensors.Image(CLIP)] * 2)) is tv_tensors.Image
    assert type(one(tv_tensors.Video(CLIP))) is tv_tensors.Video
    assert type(three(Footage(CLIP))) is Footage
    assert {type(view) for view in ca.FiveCrop(9)(tv_tensors.Image(CLIP))} == {tv_tensors.Image}


@pytest.mark.parametrize("step", GEOMETRY, ids=_named)
@pytest.mark.parametrize("format", FORMATS)
def test_boxes_of_each_dtype(step, format):
    ours = ca.Compose([step])
    for dtype in (torch.float64, torch.float32, torch.float16, torch.int64, torch.uint8):
        boxes = _boxes(CORNERS, format, dtype)
        exact = step(IMAGE, tv_tensors.wrap(boxes.double(), like=boxes))[1]
        found = ours(IMAGE, boxes)[1]
        assert found.dtype is dtype
        # Integers are rounded, so they are never more than half a pixel off.
        within = 0.02 if dtype is torch.float16 else 1e-4 if dtype.is_floating_point else 0.5001
        _assert_alike(tv_tensors.wrap(found.double(), like=found), exact, within)
    _assert_alike(*(t(IMAGE, _boxes(CORNERS[:0], format))[1] for t in (ours, step)))


@pytest.mark.parametrize("step", GEOMETRY, ids=_named)
def test_points_and_masks(step):
    points, mask = _points(CORNERS.view(2, 2, 2)), tv_tensors.Mask(CLIP[0].long())
    ours, theirs = (t(IMAGE, points, mask) for t in (ca.Compose([step]), step))
    shift = {"RandomHorizontalFlip": [1, 0], "RandomVerticalFlip": [0, 1]}.get(_named(step), 0)
    _assert_alike(ours[1], tv_tensors.wrap(theirs[1] + torch.tensor(shift), like=theirs[1]), 1e-4)
    if hasattr(step, "antialias"):  # it resizes, and our masks are sampled at pixel centres
        centred = TF.resize_image(mask, theirs[2].shape[1:], ca.InterpolationMode.NEAREST_EXACT)
        theirs = *theirs[:2], tv_tensors.Mask(centred)
    _assert_alike(ours[2], theirs[2])


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ClampBoundingBoxes(None)],
        [v2.ClampBoundingBoxes("hard")],
        [v2.ColorJitter(0.3)],
        [v2.ConvertBoundingBoxFormat("XYWH")],
        [v2.RandomHorizontalFlip(1), v2.Resize(15)],
        [v2.Resize(60), v2.CenterCrop(50), v2.ClampBoundingBoxes(None)],
        [v2.SetClampingMode(None), v2.CenterCrop(20)],
        [v2.SetClampingMode("soft")],
        [v2.SetClampingMode("soft"), v2.CenterCrop(20)],
        [v2.CenterCrop(24), v2.SetClampingMode(None), v2.CenterCrop(20)],
    ],
    ids=lambda steps: "-".join(map(_named, steps)),
)
@pytest.mark.parametrize("mode", ["soft", "hard", None])
def test_overhang_is_cut_where_torchvision_cuts_it(steps, mode):
    boxes = _boxes(torch.tensor([[-4.0, 6, 30, 40], [20, -12, 52, 28]]), "CXCYWH", mode=mode)
    _assert_alike(*(library.Compose(steps)(IMAGE, boxes)[1] for library in (ca, v2)), 1e-4)


def test_the_listed_differences_of_boxes():
    overhanging = torch.tensor([[-4.0, 6, 30, 40]])

    def moved(step, corners=overhanging, **options):
        return step(IMAGE, _boxes(corners, **options))[1].tolist()

    assert moved(ca.Resize((20, 33)), CORNERS[:1], dtype=torch.int64) == [[7, 4, 22, 14]]
    assert moved(ca.Crop(0, 0, 5, 5), CORNERS[:1]) == [[0, 0, 0, 0]]
    assert moved(ca.Pad(2)) == [[2, 8, 32, 32]]
    assert moved(ca.RandomCrop(SIZE)) == [[0, 6, 30, 30]]
    assert moved(ca.ClampBoundingBoxes(), mode=None) == [[0, 6, 30, 30]]
    assert moved(ca.SanitizeBoundingBoxes(labels_getter=None)) == [[0, 6, 30, 30]]
    unclipped = ca.Boxes(overhanging, clip=False)
    assert torch.equal(ca.ClampBoundingBoxes(None)(IMAGE, unclipped)[1].data, overhanging)
    for call in (ca.Resize(8), F.hflip):
        with pytest.raises(ValueError, match=r"Targets alone are moved by ca\.apply"):
            call(_boxes(CORNERS))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.int64])
def test_functions_of_boxes(format, dtype):
    corners = AWKWARD - 3
    if format == "CXCYWH":
        # Versions of torchvision disagree on negative sizes, and on integers left of the frame.
        corners = corners[:-1] if dtype.is_floating_point else AWKWARD[:-1] + 1
    for mode, rows in (("soft", corners), (None, corners), ("hard", corners[:0])):
        boxes = _boxes(rows, format, dtype, mode)
        bare, before = boxes.as_subclass(torch.Tensor), boxes.clone()
        calls = [("clamp_bounding_boxes", boxes, None, None, m) for m in ("auto", "hard", None)]
        calls += [("clamp_bounding_boxes", bare[None], boxes.format, SIZE, mode)]
        calls += [("convert_bounding_box_format", bare[None], format, new) for new in FORMATS]
        calls += [("convert_bounding_box_format", boxes, None, new) for new in FORMATS]
        for name, *arguments in calls:
            _assert_alike(getattr(F, name)(*arguments), getattr(TF, name)(*arguments))
        for arguments in ((boxes,), (bare, format, SIZE, 3), (boxes, None, None, 1, 100)):
            ours, theirs = (m.sanitize_bounding_boxes(*arguments) for m in (F, TF))
            _assert_alike(ours[0], theirs[0])
            _assert_alike(ours[1], theirs[1])
        F.convert_bounding_box_format(boxes, new_format="XYWH", inplace=True).zero_()
        assert torch.equal(boxes, before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_clamping_points(dtype):
    points = (AWKWARD - 3.5).view(3, 4, 2).to(dtype)
    _assert_alike(F.clamp_keypoints(points, SIZE), TF.clamp_keypoints(points, SIZE))
    _assert_alike(F.clamp_keypoints(_points(points)), TF.clamp_keypoints(_points(points)))


@pytest.mark.parametrize("box", [(2, 3, 10, 11), (25, 40, 10, 11), (-9, -9, 4, 5), (50, 2, 3, 3)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float16])
def test_erase(box, dtype):
    top, left, height, width = box
    size = CLIP[..., top : top + height, left : left + width].shape[2:]
    for shape in ((), (3, 1, 1), size[1:], (3, *size), (4, 3, *size), (4, 1, 1, 1)):
        v = torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 255
        for given in (CLIP.to(dtype), tv_tensors.Video(torch.stack([CLIP, ~CLIP]).to(dtype))):
            before = given.clone()
            _assert_alike(F.erase(given, *box, v, inplace=True), TF.erase(before, *box, v))
            assert torch.equal(given, before)
    _assert_alike(F.erase(IMAGE, *box, 7), TF.erase(IMAGE, *box, 7))


@pytest.mark.parametrize("mode", [ca.InterpolationMode.NEAREST, BILINEAR, BICUBIC])
@pytest.mark.parametrize("fill", [None, 0, 1, [1, 0, 1]])
def test_elastic(mode, fill):
    for given in (
        tv_tensors.Image(IMAGE / 255),
        CLIP.double() / 255,
        tv_tensors.Video(CLIP[None] / 255),
    ):
        _assert_alike(*(m.elastic(given, FIELD, mode, fill) for m in (F, TF)), 1e-4)
    wanted = TF.elastic(CLIP.float(), FIELD, mode, fill).round().clamp(0, 255).byte()
    _assert_alike(F.elastic(CLIP, FIELD, mode, fill), wanted, 1)


def test_elastic_on_targets():
    masks = [tv_tensors.Mask(data) for data in (CLIP[0, 0], CLIP.long(), CLIP[0] > 99, CLIP[0, :0])]
    for mask, fill in [(mask, fill) for mask in masks for fill in (None, 1)]:
        _assert_alike(F.elastic(mask, FIELD, fill=fill), TF.elastic(mask, FIELD, fill=fill))
    large = tv_tensors.Mask(CLIP[0].long() + 2**40)
    assert torch.equal(F.elastic(large, FIELD * 0), large)
    for dtype in (torch.float32, torch.int64):
        targets = [_boxes(CORNERS + 0.25, format, dtype) for format in FORMATS]
        targets += [_boxes(CORNERS[:0]), _points((CORNERS + 0.25).view(2, 2, 2).to(dtype))]
        for target in targets:
            _assert_alike(F.elastic(target, FIELD), TF.elastic(target, FIELD), 1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda clip: F.elastic(clip, FIELD),
        lambda clip: F.erase(clip, 2, 3, 4, 5, noise(3, 4, 5)),
        lambda clip: F.erase(clip, 2, 3, 4, 5, noise(3, 1, 1)),
    ],
)
def test_erase_and_elastic_take_any_clip(call):
    wanted = as_array(call(CLIP))
    assert np.array_equal(call(as_array(CLIP)), wanted)
    frames = call([Image.fromarray(frame) for frame in as_array(CLIP)])
    assert [frame.mode for frame in frames] == ["RGB"] * 4
    assert np.array_equal(np.stack(frames), wanted)
    sample = call({"video": CLIP, "label": ca.Label(3)})
    assert (sample["label"].data, as_array(sample["video"]).tolist()) == (3, wanted.tolist())
    assert call(CLIP.to(torch.uint16)).tolist() == call(CLIP).tolist()


def test_gradients_of_erase_and_elastic():
    def gradients(module):
        inputs = clip, field, v = (CLIP / 255, FIELD.clone(), torch.ones(3, 1, 1))
        for tensor in inputs:
            tensor.requires_grad_()
        result = module.erase(module.elastic(clip, field), 2, 3, 4, 5, v)
        return torch.autograd.grad(result.square().mean(), inputs)

    torch.testing.assert_close(gradients(F), gradients(TF))


def test_erasing_with_values_that_integers_lack():
    colour = torch.tensor([300, -5, torch.nan]).view(3, 1, 1)
    for v in (colour, colour.expand(3, 2, 2)):
        assert F.erase(CLIP, 0, 0, 2, 2, v)[3, :, 1, 1].tolist() == [255, 0, 0]
        ours, theirs = (module.erase(CLIP / 255, 0, 0, 2, 2, v) for module in (F, TF))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)


def test_erasing_leaves_targets():
    _, boxes = F.erase((CLIP, _boxes(CORNERS)), 2, 3, 4, 5, noise(4, 5))
    _assert_alike(boxes, _boxes(CORNERS))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.erase(CLIP, 0, 0, 4, 5, torch.ones(3)), r"^erase: v has shape \(3,\).*4, 5\)"),
        (lambda: F.erase(CLIP, 0, 0, -4, 5, 0), "^erase: h must be"),
        (lambda: F.elastic(CLIP, FIELD[0]), r"^elastic: displacement .* \(1, 30, 44, 2\)"),
        (lambda: F.elastic(_boxes(CORNERS), FIELD[0]), r"^elastic: displacement must have"),
        (lambda: F.elastic(CLIP, None), "^elastic: displacement must be a tensor"),
        (lambda: F.elastic(CLIP, FIELD, fill=[1, 2]), "^elastic: fill has 2 values"),
        (lambda: F.elastic(tv_tensors.Mask(CLIP), FIELD, fill=300), "^elastic: .* does not fit"),
        (lambda: F.elastic((CLIP, _boxes(CORNERS)), FIELD), "^elastic: .* would not follow"),
        (lambda: F.clamp_bounding_boxes(CORNERS), "format must be given for a plain tensor"),
        (lambda: F.clamp_bounding_boxes(CORNERS, "xyxy", SIZE), "clamping_mode must be 'soft'"),
        (lambda: F.clamp_bounding_boxes(_boxes(CORNERS), "xyxy"), "format must be left out"),
        (lambda: F.clamp_bounding_boxes(ca.Boxes(CORNERS)), "got Boxes. For clipaug's own"),
        (lambda: F.clamp_keypoints(_boxes(CORNERS)), "KeyPoints, got BoundingBoxes"),
        (lambda: F.clamp_keypoints(CORNERS, SIZE), r"shape must be \(\.\.\., 2\)"),
        (lambda: F.convert_bounding_box_format(CORNERS, "xyxy"), "new_format must be given"),
        (lambda: F.convert_bounding_box_format(CORNERS, "xyxy", "xywhr"), "must be one of"),
        (lambda: F.sanitize_bounding_boxes(CORNERS[None], "xyxy", SIZE), r"must be \(N, 4\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
