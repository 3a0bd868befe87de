"""Pipelines in DataLoader workers."""

import multiprocessing

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import clipaug as ca
from tests.support.clips import MEAN, STD, noise

AUG = ca.Compose([ca.RandomResizedCrop(8), ca.RandomHorizontalFlip()])


class Repeated(Dataset):
    def __init__(self, pipeline, clip, length):
        self.pipeline, self.clip, self.length = pipeline, clip, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.pipeline(self.clip)


class Bedroom(Dataset):
    """The real frames as PIL images, an array and a tensor, each with a draw of its own."""

    def __init__(self, folder, pipeline):
        self.paths, self.pipeline = sorted(folder.glob("*.jpg")), pipeline

    def __len__(self):
        return 3

    def __getitem__(self, index):
        clip = [Image.open(path) for path in self.paths]
        if index > 0:
            clip = np.stack(clip)
        if index > 1:
            clip = torch.from_numpy(clip).permute(0, 3, 1, 2).contiguous()
        finish = ca.Compose([self.pipeline, ca.ToTensor(), ca.Normalize(MEAN, STD)])
        levels = ca.Compose([self.pipeline, ca.ToImage()])
        return levels(clip, seed=index), finish(clip, seed=index)


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_real_frames_match_torchvision(media, start):
    from torchvision.transforms.v2 import functional as TF

    pipeline = ca.Compose([ca.RandomHorizontalFlip(), ca.Resize((360, 640)), ca.RandomCrop(224)])
    dataset = Bedroom(media / "bedroom", pipeline)
    clip = torch.stack([TF.pil_to_tensor(Image.open(path)) for path in dataset.paths])
    assert len(clip) == 64
    loader = DataLoader(dataset, None, num_workers=2, multiprocessing_context=start, timeout=120)
    flips = set()
    for index, (levels, finished) in enumerate(loader):
        *flip, _, crop = ca.Compose([pipeline]).sample(clip, seed=index)._ops
        flips.add(bool(flip))
        resized = TF.resize((clip.flip(-1) if flip else clip).float(), [360, 640]).round()
        assert (levels - TF.crop(resized, *crop.fields())).abs().max() <= 1
        assert (levels - TF.crop(resized.roll(1, -1), *crop.fields())).abs().max() > 1
        assert (finished - TF.normalize(levels / 255, MEAN, STD)).abs().max() <= 1e-4
    assert flips == {False, True}


def _distinct(clips):
    return len({clip.numpy().tobytes() for clip in clips})


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_and_epochs_differ_and_a_seed_repeats_them(persistent):
    dataset = Repeated(AUG, noise(2, 3, 200, 200), 8)
    dataset[0]

    def three_epochs():
        torch.manual_seed(0)
        options = {"multiprocessing_context": "fork", "persistent_workers": persistent}
        loader = DataLoader(dataset, None, num_workers=4, timeout=60, **options)
        return torch.stack([clip for _ in range(3) for clip in loader])

    first = three_epochs()
    assert _distinct(first) == 24
    assert torch.equal(three_epochs(), first)


def test_forking_after_threads_have_run(monkeypatch):
    monkeypatch.setenv("CLIPAUG_THREADS", "4")
    dataset = Repeated(ca.Resize((300, 400)), noise(8, 3, 480, 640), 4)
    wanted = dataset[0]
    loader = DataLoader(dataset, None, num_workers=2, multiprocessing_context="fork", timeout=60)
    assert [torch.equal(clip, wanted) for clip in loader] == [True] * 4


@pytest.mark.parametrize("batch_size", [None, 4])
def test_pooled_results_reach_the_consumer_intact(batch_size):
    pipeline = ca.Compose([ca.RandomResizedCrop(200), ca.ToTensor()])
    dataset = Repeated(pipeline, noise(4, 3, 300, 300), 16)
    batches = list(DataLoader(dataset, batch_size, num_workers=2, timeout=60))
    assert _distinct(torch.stack(batches).view(16, -1)) == 16


def _rank_draws(rank, store, results):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    dataset = Repeated(AUG, noise(1, 3, 200, 200), 1)
    loader = DataLoader(dataset, None, num_workers=1, multiprocessing_context="spawn")
    results.put([clip.tolist() for clip in (dataset[0], *loader)])
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_ranks_with_one_seed_differ_in_their_spawned_workers_too(tmp_path):
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    ranks = [context.Process(target=_rank_draws, args=(r, tmp_path / "s", results)) for r in (0, 1)]
    for rank in ranks:
        rank.start()
    (main_0, worker_0), (main_1, worker_1) = results.get(timeout=120), results.get(timeout=120)
    for rank in ranks:
        rank.join()
    assert main_0 != main_1
    assert worker_0 != worker_1
