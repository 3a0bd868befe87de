"""Calls under CUDA graph capture, with a stand-in that says one is going on."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import clipaug as ca
from clipaug import process
from clipaug.compiler import compile_schedule, selection
from clipaug.runtime import call
from clipaug.runtime.clips import read
from clipaug.targets import points
from tests.support.catalogue import EXAMPLES, clip_for, sample_for
from tests.support.clips import MEAN, STD, noise

CLIP = noise(4, 3, 16, 12)


@pytest.fixture
def capturing(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)


@pytest.fixture
def _cpu_is_captured(capturing, monkeypatch):
    for module in (process, call, points):
        monkeypatch.setattr(module, "is_capturing", lambda device: True)


def test_a_capture_concerns_only_cuda_data(capturing, monkeypatch):
    assert process.is_capturing(torch.device("cuda"))
    assert ca.RandomCrop(8)(CLIP, ca.Mask(CLIP[:, 0]))[0].shape == (4, 3, 8, 8)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    assert not process.is_capturing(torch.device("cuda"))


def test_a_draw_for_cuda_data_is_refused_with_the_cause_and_the_fix(capturing, monkeypatch):
    pipeline = ca.Compose([ca.Resize(10), ca.RandomCrop(8)])
    with monkeypatch.context() as patch, FakeTensorMode():
        patch.setattr(torch.cuda, "is_initialized", lambda: False)
        clip = torch.empty(CLIP.shape, device="cuda")
    with pytest.raises(ValueError, match=r"^RandomCrop: a CUDA graph.*repeat.*outside.*seed="):
        pipeline(clip)


@pytest.mark.usefixtures("_cpu_is_captured")
@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda step: type(step).__name__)
def test_every_step_that_varies_is_refused(transform):
    sample = sample_for(transform, torch.stack([clip_for(transform)] * 3))

    def draw(seed):
        with call.Call(transform._pipeline(), sample) as drawn:
            drawings = drawn.draw(seed).plans[0].drawings
        return repr([drawing.ops for drawing in drawings])

    if len(set(map(draw, range(9)))) > 1:
        with pytest.raises(ValueError, match="CUDA graph"):
            draw(None)
    elif not transform._pipeline().is_random:
        assert draw(None) == draw(0)


@pytest.mark.usefixtures("_cpu_is_captured")
def test_what_a_replay_repeats_rightly_is_let_through():
    class Halve(ca.Transform):
        def draw(self, rng, spec):
            return ca.Resize((spec.height // 2, spec.width // 2))

    batch = torch.stack([CLIP] * 2)
    fixed = ca.Compose([Halve(), ca.CenterCrop(4), ca.ToTensor(), ca.Normalize(MEAN, STD)])
    for result in (
        fixed(batch),
        ca.RandomCrop(4)(batch, seed=0),
        ca.RandomCrop(4)(batch, seeds=[1, 2]),
    ):
        assert result.shape == (2, 4, 3, 4, 4)


@pytest.mark.usefixtures("_cpu_is_captured")
@pytest.mark.parametrize("step", [ca.PadBatch(5), ca.TubeMask(0.5, patch_size=4)])
def test_an_uploaded_mask_is_refused(step):
    with pytest.raises(ValueError, match=r"CUDA graph.*mask.*freed.*outside"):
        step(torch.stack([CLIP] * 2), seed=0)


def test_boxes_move_with_no_upload(request, monkeypatch):
    sample = torch.stack([CLIP] * 2), ca.Boxes(torch.tensor([2.0, 3, 10, 13]).expand(2, 4, 1, 4))
    wanted = ca.Resize(6)(sample)[1].data
    request.getfixturevalue("_cpu_is_captured")
    monkeypatch.delattr(points, "_merged_geometry")
    assert torch.equal(ca.Resize(6)(sample)[1].data, wanted)


def test_auto_uses_torch_and_triton_is_refused(capturing, monkeypatch):
    monkeypatch.setattr(selection, "has_triton", lambda: True)
    clips = read(CLIP, None)
    (step,) = compile_schedule(clips, [()], "auto").steps
    given = step.launch._replace(device=torch.device("cuda")), clips.sources[0]
    assert selection.select(*given, "auto") == ("torch", "a CUDA graph is being captured")
    with pytest.raises(ValueError, match=r'CUDA graph.*tables.*backend="auto"'):
        selection.select(*given, "triton")
