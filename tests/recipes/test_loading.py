"""The recipes for generation, restoration and robots, from real files through a loader."""

import pytest
import torch

import clipaug as ca

pytestmark = pytest.mark.filterwarnings("error::UserWarning:clipaug")
workers = pytest.mark.parametrize("num_workers", [0, 1])


@pytest.fixture(scope="module")
def paths(media):
    return [media / name for name in ("kinetics_style.mp4", "ucf_style.avi", "nasa_13013.mp4")]


@workers
def test_wan_in_buckets(paths, num_workers):
    dataset, aug = ca.VideoDataset(paths), ca.recipes.wan(size=(96, 160), num_frames=9)
    sampler = ca.BucketSampler(dataset, aug, 2)
    loader = ca.ClipLoader(dataset, aug, batch_sampler=sampler, num_workers=num_workers)
    batches = sorted((clips for clips, _ in loader), key=len)
    assert [tuple(clips.shape) for clips in batches] == [(1, 3, 9, 96, 160), (2, 3, 9, 112, 128)]
    assert torch.equal(batches[0][0], aug(ca.open(paths[2])))


@workers
@pytest.mark.parametrize("name", ["qwen2_5_vl", "qwen3_vl"])
def test_qwen_packs_videos_of_any_shape(paths, name, num_workers):
    aug = getattr(ca.recipes, name)(fps=0.5)
    loader = ca.ClipLoader(ca.VideoDataset(paths), aug, batch_size=3, num_workers=num_workers)
    (((rows, grid), _),) = loader
    alone = [aug(ca.open(path)) for path in paths]
    assert torch.equal(rows, torch.cat([each[0] for each in alone]))
    assert torch.equal(grid, torch.cat([each[1] for each in alone]))


@workers
def test_basicvsr_on_a_folder_and_a_video(paths, tmp_path, num_workers):
    sharp = ca.open(paths[0])[:6]
    for index, image in enumerate(
        ca.Compose([ca.Resize((64, 85), "area"), ca.ToPILImage()])(sharp)
    ):
        image.save(tmp_path / f"{index}.png")
    pairs = [(ca.open(tmp_path), ca.Scaled(sharp, 4))] * 4
    aug = ca.recipes.basicvsr(size=32, num_frames=3)
    ((small, large),) = ca.ClipLoader(pairs, aug, batch_size=4, num_workers=num_workers)
    assert (small.shape, large.data.shape) == ((4, 3, 3, 32, 32), (4, 3, 3, 128, 128))
    assert (ca.Resize(32, "area")(large.data) - small).abs().max() < 0.51 / 255
    assert len(small.unique(dim=0)) == 4


@workers
def test_real_basicvsr(paths, num_workers):
    aug = ca.recipes.real_basicvsr(size=32, num_frames=2)
    loader = ca.ClipLoader(ca.VideoDataset(paths), aug, batch_size=3, num_workers=num_workers)
    (((small, large), _),) = loader
    assert (small.shape, large.shape) == ((3, 4, 3, 32, 32), (3, 4, 3, 128, 128))
    assert torch.equal(large, large.flip(1))
    shrunk = ca.Resize(32, "area")(large)
    assert 1 / 255 < (shrunk - small).abs().mean() < (shrunk.roll(1, 0) - small).abs().mean() / 2


@workers
def test_drq_on_single_frames(paths, num_workers):
    frames = [ca.open(paths[0])[5:6]] * 6
    (batch,) = ca.ClipLoader(frames, ca.recipes.drq(), batch_size=6, num_workers=num_workers)
    assert batch.shape == (6, 1, 3, 84, 84)
    assert len(batch.unique(dim=0)) > 3


@workers
def test_lerobot_gives_each_camera_its_own_colours(paths, num_workers):
    camera = ca.open(paths[0]).at([1.0, 1.0])
    steps = [{"top": camera, "wrist": camera, "action": torch.ones(7)}] * 2
    (batch,) = ca.ClipLoader(steps, ca.recipes.lerobot(), batch_size=2, num_workers=num_workers)
    assert (batch["top"].shape, batch["action"].shape) == ((2, 2, 3, 256, 340), (2, 7))
    clips = torch.cat([batch["top"], batch["wrist"]])
    assert torch.equal(clips[:, 0], clips[:, 1])
    assert len(clips.flatten(1)[:, ::97].unique(dim=0)) == 4
