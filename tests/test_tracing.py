"""A tracer records the right result or is refused, and later calls are as they were."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import clipaug as ca
from clipaug import functional as F
from tests.support.clips import noise

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

CLIP, OTHER = (noise(6, 3, 8, 8, dtype=torch.float32, seed=seed) for seed in (0, 1))
RESIZE = ca.Resize(5)
PLAN = RESIZE.sample(CLIP)


class Model(torch.nn.Module):
    def __init__(self, aug):
        super().__init__()
        self.aug = aug

    def forward(self, clip):
        return self.aug(clip) * 2


def _in_halves(clip):
    in_worker, on_device = RESIZE.split()
    return on_device(ca.collate([in_worker(clip)]))


def _exported(model, clip, **options):
    return torch.export.export(model, (clip,), **options).module()


@pytest.mark.parametrize(
    "trace",
    [
        torch.jit.trace,
        lambda model, clip: torch.onnx.export(model, (clip,), "unused.onnx", dynamo=False),
        lambda model, clip: make_fx(model)(clip),
        lambda model, clip: make_fx(model, pre_dispatch=True)(clip),
    ],
    ids=["jit", "onnx", "make_fx", "pre_dispatch"],
)
@pytest.mark.parametrize(
    "use",
    [
        RESIZE,
        ca.Compose([ca.RandomCrop(4)], backend="torch"),
        F.hflip,
        lambda clip: ca.apply(PLAN, clip),
        lambda clip: ca.invert(PLAN, ca.Map(clip[..., :5, :5])).data,
        _in_halves,
    ],
    ids=["transform", "random", "functional", "apply", "invert", "split"],
)
def test_tracers_that_would_store_the_example_are_refused(trace, use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RuntimeError, match=r"cannot record clipaug.*before the traced model"):
        trace(Model(use), CLIP)
    assert torch.equal(F.hflip(OTHER), OTHER.flip(-1))


@pytest.mark.parametrize(
    "use",
    [
        ca.Compose([ca.Resize(6), ca.CenterCrop(4), ca.Normalize([0.5], [0.2])]),
        lambda clip: ca.RandomCrop(4)(clip, seed=1),
        lambda clip: ca.apply(PLAN, clip),
        lambda clip: F.adjust_brightness(clip, 1.2),
    ],
    ids=["fixed", "seeded", "apply", "colour"],
)
def test_an_exported_pipeline_follows_its_input(use):
    model = Model(use)
    torch.testing.assert_close(_exported(model, CLIP)(OTHER), model(OTHER))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("trace", [torch.jit.trace, lambda model, clip: make_fx(model)(clip)])
def test_fixed_steps_on_the_torch_backend_can_be_traced(trace):
    steps = [ca.Resize(6), ca.CenterCrop(4), ca.Normalize([0.5], [0.2])]
    model = Model(ca.Compose(steps, backend="torch"))
    torch.testing.assert_close(trace(model, CLIP)(OTHER), model(OTHER))


def test_forward_gradients_are_kept():
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(RESIZE(forward_ad.make_dual(CLIP, OTHER))).tangent
    torch.testing.assert_close(tangent, RESIZE(OTHER))


def test_an_export_is_refused_a_fresh_draw_and_dynamic_shapes():
    with pytest.raises(ValueError, match="RandomCrop: an exported graph cannot draw anew"):
        _exported(Model(ca.RandomCrop(4)), CLIP)
    with pytest.raises(RuntimeError, match="Export with fixed shapes"):
        _exported(Model(RESIZE), CLIP, dynamic_shapes=({0: torch.export.Dim.AUTO},))


@pytest.mark.parametrize(
    ("length", "step", "frames"),  # lengths whose frames no other test has had worked out
    [
        (1234, ca.UniformTemporalSubsample(4), [0, 411, 822, 1233]),
        (1237, lambda clip: ca.SlowFastPathways(400)(clip)[0], [0, 618, 1236]),
    ],
)
def test_evenly_spaced_frames_during_and_after_an_export(length, step, frames):
    clip = torch.arange(float(length)).view(-1, 1, 1, 1)
    exported = _exported(Model(step), torch.zeros_like(clip))
    assert (exported(clip) / 2).flatten().tolist() == step(clip).flatten().tolist() == frames


def test_a_default_device_is_not_taken_for_a_tracer():
    with torch.device("cpu"):
        assert ca.RandomCrop(4)(CLIP).shape == (6, 3, 4, 4)
