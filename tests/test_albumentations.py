"""The wrapper that docs/migrating.md gives for albumentations."""

import pytest
import torch
from torch.utils.data import DataLoader

import clipaug as ca
from tests.loader.common import Calling
from tests.support.clips import as_array, as_images, noise
from tests.support.videos import write_video
from tests.test_docs import ROOT, _code

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
CLIP = noise(1, 3, 16, 16).expand(2, -1, -1, -1)


@pytest.fixture
def step(monkeypatch, example_folder):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # its import would ask the network
    import albumentations as A

    (block,) = (block for block in _code(ROOT / "docs/migrating.md") if "A.CLAHE" in block)
    names = {"ca": ca, "torch": torch}
    exec(block, names)
    return names["Albumentations"](A.Compose([A.RandomBrightnessContrast(p=1), A.RGBShift(p=1)]))


@pytest.mark.parametrize("ours", [True, False], ids=["ClipLoader", "DataLoader"])
def test_workers_and_epochs_differ(step, ours):
    loader = (
        ca.ClipLoader([CLIP] * 4, step, num_workers=2, worker_type="processes")
        if ours
        else DataLoader(Calling(lambda _: step(CLIP), 4), num_workers=2)
    )
    clips = [batch[0] for _ in range(2) for batch in loader]
    assert len({clip.numpy().tobytes() for clip in clips}) == 8
    assert all(torch.equal(*clip) for clip in clips)  # one draw for both frames


def test_every_kind_of_clip_gives_the_same_for_a_seed(step, tmp_path):
    video = ca.open(write_video(tmp_path / "a.mp4", 2))
    wanted = step(frames := video.read(), seed=1)
    assert wanted.shape == frames.shape
    assert not torch.equal(wanted, frames)
    for clip in (video, as_array(frames), as_images(frames)):
        assert torch.equal(step(clip, seed=1), wanted)
