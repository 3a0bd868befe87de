"""The order of copies, waits and kernels on the way to a GPU, with fakes for its streams."""

import pickle
import threading
from contextlib import contextmanager, nullcontext
from functools import cache

import pytest
import torch
from torchvision import tv_tensors

import clipaug as ca
from clipaug import compiler
from clipaug.backends.triton.launches import PackedLaunch
from clipaug.data.loader import batches as moving
from clipaug.data.loader.batches import Fetcher, pinned, with_tensors
from emulator import Emulator
from tests.loader.common import CLIP, Calling, Same, rows, ways
from tests.loader.test_order import loader, wanted


class FakeCuda:
    """Tensors stay on the CPU. `log` has (what, on which stream, the tensor or event)."""

    def __init__(self, patch):
        self.log, self.pinned, self.streams = [], [], []
        self.current = FakeStream(self, "main")
        for name, value in {
            "device_count": lambda: 2,
            "current_device": lambda: 0,
            "device": lambda device: nullcontext(),
            "Stream": lambda device: FakeStream(self, "side"),
            "current_stream": lambda device: self.current,
            "stream": self.on,
        }.items():
            patch.setattr(torch.cuda, name, value)
        patch.setattr(moving, "_side_stream", cache(moving._side_stream.__wrapped__))
        to, finish = torch.Tensor.to, Fetcher.finish

        def fake_to(tensor, target, *args, **options):
            if not (isinstance(target, torch.device) and target.type == "cuda"):
                return to(tensor, target, *args, **options)
            assert options["non_blocking"]
            assert any(tensor is each for each in self.pinned)
            self.log.append(("copy", self.current.name, copy := tensor.clone()))
            return copy

        def fake_finish(fetcher, made):
            self.log.append(("finish", self.current.name, made.data[0].data))
            return finish(fetcher, made)

        patch.setattr(torch.Tensor, "to", fake_to)
        patch.setattr(torch.Tensor, "pin_memory", lambda own: self.pinned.append(own) or own)
        patch.setattr(
            torch.Tensor, "record_stream", lambda own, on: self.log.append(("keep", on.name, own))
        )
        patch.setattr(Fetcher, "finish", fake_finish)

    @contextmanager
    def on(self, stream):
        before, self.current = self.current, stream
        yield
        self.current = before

    def when(self, what, stream, subject):
        return [(*each[:2], id(each[2])) for each in self.log].index((what, stream, id(subject)))


class FakeStream:
    def __init__(self, cuda, name):
        self.cuda, self.name = cuda, name
        cuda.streams.append(name)

    def __reduce__(self):
        raise TypeError("cannot pickle a stream")

    def record_event(self):
        self.cuda.log.append(("record", self.name, event := object()))
        return event

    def wait_event(self, event):
        self.cuda.log.append(("wait", self.name, event))


@ways("inline", "threads")
def test_a_batch_is_copied_ahead_and_awaited_before_use(way, monkeypatch):
    cuda = FakeCuda(monkeypatch)
    with cuda.on(FakeStream(cuda, "user")):
        assert rows(loader(device="cuda", **way)) == wanted(0)
    copies, events, used = (
        [subject for what, _, subject in cuda.log if what == kind]
        for kind in ("copy", "record", "finish")
    )
    assert [each.dtype for each in copies] == [torch.uint8, torch.int64] * 3
    assert len(copies[0]) == 4 * 2 * 3 * 8 * 8
    for number, (event, pixels) in enumerate(zip(events, used, strict=True)):
        recorded, awaited = cuda.when("record", "side", event), cuda.when("wait", "user", event)
        finished = cuda.when("finish", "user", pixels)
        for tensor in copies[2 * number : 2 * number + 2]:
            assert cuda.when("copy", "side", tensor) < recorded < awaited < finished
            assert cuda.when("keep", "user", tensor) < finished
        if number < 2:
            assert cuda.when("copy", "side", used[number + 1]) < finished


def test_all_epochs_and_loaders_share_a_side_stream_on_each_device(monkeypatch):
    cuda = FakeCuda(monkeypatch)
    first = loader(device="cuda", num_workers=0)
    assert [rows(first), rows(first)] == [wanted(0), wanted(1)]
    list(pickle.loads(pickle.dumps(first)))
    list(loader(device="cuda:0", num_workers=0))
    assert cuda.streams.count("side") == 1
    list(loader(device="cuda:1", num_workers=0))
    assert cuda.streams.count("side") == 2


def test_looking_ahead_loses_no_batch_and_is_not_counted(monkeypatch):
    FakeCuda(monkeypatch)
    each = loader(Calling(lambda index: (CLIP, index // (index != 6))), device="cuda")
    batches = iter(each)
    assert rows([next(batches)]) == wanted(0)[:4]
    assert each.state_dict()["position"] == 4
    with pytest.raises(ZeroDivisionError, match="at sample 6"):
        next(batches)


@ways()
def test_another_device_finishes_the_pipeline(way):
    clips, labels = next(iter(loader(Same(), device="meta", **way)))
    assert (clips.shape, clips.dtype) == ((4, 2, 3, 8, 8), torch.float32)
    assert clips.is_meta
    assert labels.is_meta


def test_every_tensor_of_a_batch_is_reached():
    boxes = tv_tensors.BoundingBoxes(torch.ones(1, 4), format="xywh", canvas_size=(5, 6))
    batch = {"a": [(CLIP, "text")], "mask": ca.Mask(CLIP[:, 0]), "boxes": boxes}
    zeroed = with_tensors(batch, torch.zeros_like)
    assert not any(each.any() for each in (zeroed["a"][0][0], zeroed["mask"].data, zeroed["boxes"]))
    assert (zeroed["a"][0][1], zeroed["boxes"].canvas_size) == ("text", (5, 6))


def test_a_target_is_pinned_in_its_own_way(monkeypatch):
    # As the real one, this fails where several elements share an address.
    def pin(tensor):
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)

    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    flow = ca.Flow(torch.ones(1, 2, 4, 4))
    with pytest.raises(RuntimeError, match="single memory location"):
        flow.valid.pin_memory()
    batch = pinned({"video": CLIP, "flow": [flow]})
    assert batch["flow"][0].valid.all()
    assert batch["video"].data_ptr() != CLIP.data_ptr()


@pytest.mark.parametrize("split", ["auto", 0])
def test_the_training_thread_only_launches(split, monkeypatch):
    """Drawing, compiling and packing the device's half are done by then, on another thread."""
    FakeCuda(monkeypatch)
    Emulator(records=False).install(monkeypatch.setattr)
    aug = ca.Compose([ca.RandomCrop(6), ca.RandomHorizontalFlip(), ca.ToTensor()], backend="triton")
    options = {"batch_size": 4, "seed": 1, "split": split, "worker_type": "threads"}
    wanted = list(ca.ClipLoader(Same(), aug, num_workers=0, device="cuda", **options))
    threads = []

    def note(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a: threads.append(threading.current_thread()) or real(*a)
        )

    note(compiler, "build_schedule")
    note(PackedLaunch, "__init__")
    note(ca.RandomCrop, "draw")
    ours = list(ca.ClipLoader(Same(), aug, num_workers=1, device="cuda", **options))
    torch.testing.assert_close(ours, wanted, rtol=0, atol=0)
    assert "clipaug-planner_0" in [thread.name for thread in threads]
    assert threading.main_thread() not in threads


def test_an_error_in_preparing_comes_with_its_batch(monkeypatch):
    FakeCuda(monkeypatch)
    clips = Calling(lambda index: (CLIP[..., : 7 if index == 5 else 8], index))
    options = {"batch_size": 4, "num_workers": 1, "worker_type": "threads", "device": "cuda"}
    batches = iter(ca.ClipLoader(clips, ca.ToTensor(), **options))
    assert next(batches)[1].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match=r"samples \[4, 5, 6, 7\].*cannot be stacked"):
        next(batches)
