"""`to_module`, under torch's exporter, its compiler and onnxruntime."""

import pickle

import onnxruntime
import pytest
import torch

import clipaug as ca
from tests.support.catalogue import EXAMPLES, clip_for, dtypes_for
from tests.support.clips import noise

onnxruntime.disable_telemetry_events()

REFUSED = ca.Lambda | ca.ToPILImage | ca.Only | ca.UnsharpMask
FIXED = [
    each
    for each in EXAMPLES
    if not any(step._is_random or isinstance(step, REFUSED) for step in each._walk())
]
MORE = {
    **{f"pad-{m}": ca.Pad((1, 2, 3, 4), padding_mode=m) for m in ("edge", "reflect", "symmetric")},
    **{name: ca.Resize((7, 19), name) for name in ("nearest", "nearest-exact", "bicubic")},
    "antialias": ca.Resize((7, 5), antialias=False),
    "column": ca.Resize((5, 1)),
    "overhang": ca.CenterCrop(20),
    "mask": ca.Compose([ca.PadBatch(5), ca.SlowFastPathways(2)]),
    "one view": ca.Views([ca.Resize(8)]),
    "frames": ca.PerFrame([ca.Crop(1, 2, 9, 7), ca.Grayscale()]),
    "views": ca.Compose([ca.Views([ca.Resize(6), ca.ToLayout("CTHW")]), ca.SlowFastPathways(2)]),
    "deep": ca.Compose([ca.ToDtype("uint16", True), ca.Resize(9), ca.ToDtype("uint8", True)]),
}
CASES = {type(each).__name__: each for each in FIXED} | MORE
BATCH = ({0: torch.export.Dim.DYNAMIC},)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def check_close(results, wanted, level):
    for ours, theirs in zip(as_tuple(results), as_tuple(wanted), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert (ours.double() - theirs.double()).abs().max() <= level * 1.001


def batch_of(transform, count, dtype=None):
    clip = clip_for(transform, dtype)
    return torch.stack([clip.roll(at, -1) for at in range(count)])


def level_of(result):
    return 1e-3 if as_tuple(result)[0].is_floating_point() else 1


def in_onnxruntime(module, example):
    program = torch.onnx.export(
        module.eval(), (example,), dynamic_shapes=BATCH, dynamo=True, verbose=False
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    return lambda clips: tuple(map(torch.from_numpy, session.run(None, {"clips": clips.numpy()})))


@pytest.mark.parametrize("name", CASES)
def test_each_step(name):
    transform = CASES[name]
    module = transform.to_module()
    for dtype in dtypes_for(transform):
        clips = batch_of(transform, 3, dtype)
        wanted = transform(clips)
        check_close(module(clips), wanted, level_of(wanted))
        assert type(module(clips)) is type(wanted)
        check_close(module(clips[1]), transform(clips[1]), level_of(wanted))
    exported = torch.export.export(module, (clips[:2],), dynamic_shapes=BATCH).module()
    check_close(exported(clips), wanted, level_of(wanted))


def _everything():
    whiten = ca.LinearTransformation(torch.rand(24, 24) / 24, torch.rand(24))
    steps = [
        ca.UniformTemporalSubsample(3),
        ca.Pad(1, (9, 0, 200)),
        ca.Pad(2, padding_mode="reflect"),
        ca.Resize((9, 7)),
        ca.Resize((6, 11), "nearest"),
        ca.Grayscale(3),
        ca.ToTensor(),
        ca.CenterCrop((2, 4)),
        whiten,
        ca.TenCrop(2),
        ca.ToLayout("CTHW"),
    ]
    return ca.Compose(steps, layout="THWC")


def test_one_graph_for_the_compiler_at_any_size():
    aug = _everything()
    compiled = torch.compile(aug.to_module(), fullgraph=True, backend="aot_eager")
    for shape in [(2, 4, 16, 12, 3), (3, 4, 16, 12, 3), (3, 5, 9, 20, 3), (2, 6, 11, 13, 3)]:
        check_close(compiled(noise(*shape)), aug(noise(*shape)), 1 / 255)


def test_all_kinds_of_step_in_onnxruntime():
    aug, clips = _everything(), noise(3, 4, 16, 12, 3)
    check_close(in_onnxruntime(aug.to_module(), clips[:2])(clips), aug(clips), 1 / 255)


@pytest.mark.parametrize("name", ca.recipes.names())
def test_evaluation_recipes_in_onnxruntime(name):
    recipe = getattr(ca.recipes, name)(train=False)
    frames = 2 if name in ("motip", "motip_still", "raft", "sam2") else 70
    clips = noise(1, frames, 3, 270, 300)
    run = in_onnxruntime(recipe.to_module(), torch.empty(2, *clips.shape[1:], dtype=torch.uint8))
    std = min(min(getattr(step, "std", [1])) for step in recipe.transforms)
    check_close(run(clips), recipe(clips), 1 if name == "drq" else 1 / 255 / std)  # it keeps 0..255


def test_other_steps_are_refused_by_name():
    class Mine(ca.Identity):
        pass

    def darken(clip):
        return clip // 2

    for step in [each for each in EXAMPLES if each not in FIXED]:
        names = "|".join(type(inner).__name__ for inner in step._walk())
        with pytest.raises(ValueError, match=f"to_module: ({names})"):
            ca.Compose([ca.Resize(8), step]).to_module()
    for step in (darken, Mine()):
        with pytest.raises(ValueError, match=r"darken|Mine"):
            ca.Compose([step]).to_module()


def test_the_module_is_a_copy_with_no_weights():
    aug = ca.Resize((4, 4))
    module = aug.to_module()
    aug.size = (5, 5)
    assert not module.state_dict()
    assert pickle.loads(pickle.dumps(module))(noise(2, 3, 8, 8)).shape == (2, 3, 4, 4)
    clip = torch.rand(2, 3, 8, 8, requires_grad=True)
    module(clip).sum().backward()
    assert clip.grad.sum().item() == pytest.approx(2 * 3 * 16)


def test_bad_input():
    module = ca.Compose([ca.ToTensor(), ca.Normalize((0, 0, 0), (1, 1, 1))]).to_module()
    with pytest.raises(ValueError, match="read as TCHW: 2x8x8x3"):
        module(noise(2, 8, 8, 3))
    with pytest.raises(ValueError, match="takes one tensor"):
        module({"video": noise(2, 3, 8, 8)})
    with pytest.raises(ValueError, match="got int64"):
        module(noise(2, 3, 8, 8).long())


def test_a_linear_map_of_bytes_gives_floats():
    step, clip = ca.LinearTransformation(torch.eye(12), torch.full((12,), 0.25)), noise(2, 3, 2, 2)
    check_close(step.to_module()(clip), step(clip), 1e-4)
