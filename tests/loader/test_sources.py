"""Each kind of dataset and transform."""

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset, get_worker_info

import clipaug as ca
from clipaug.data.loader import batches
from clipaug.data.loader.order import permutation
from tests.loader.common import AUG, CLIP, PROCESSES, Calling, Same, indices, rows, ways
from tests.loader.test_order import loader, wanted
from tests.support.clips import noise
from tests.support.videos import write_video

NUMBERS = noise(23, 5, dtype=torch.float32)
CLIPS = noise(6, 2, 3, 20, 24)
TAKE = ca.Compose([ca.RandomTemporalCrop(4, stride=2), AUG])
TABLES = {
    "tensor": NUMBERS,
    "strided": NUMBERS.T.contiguous().T,
    "bfloat16": NUMBERS.bfloat16(),
    "array": NUMBERS.numpy(),
    "columns": TensorDataset(NUMBERS, torch.arange(23)),
    "subset": Subset(Subset(TensorDataset(NUMBERS), range(20, 2, -1)), [1, 5, 2, 9, 9, 0]),
}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("name", TABLES)
def test_tables_match_a_dataloader_and_are_copied(name, shuffle, monkeypatch):
    table = TABLES[name]
    order = permutation(len(table), 5, 0).tolist() if shuffle else range(len(table))
    theirs = list(DataLoader(table, 4, sampler=order))
    monkeypatch.setattr("clipaug.data.loader.batches.load", lambda *_: 1 / 0)  # no lone reads
    for options in ({"shuffle": shuffle}, {"sampler": order}):
        ours = list(loader(table, None, num_workers="auto", **options))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        for batch in ours:
            assert (batch[0] if type(batch) is tuple else batch).zero_().is_contiguous()


def test_a_subclass_keeps_its_own_getitem():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return 2 * self.tensors[0][index]

    assert torch.equal(torch.cat(list(loader(Doubled(NUMBERS), None))), 2 * NUMBERS)


def test_clips_in_memory_are_read_where_they_lie_in_one_call(monkeypatch):
    given, run = [], batches.run_both_halves
    monkeypatch.setattr(
        batches, "run_both_halves", lambda *args: given.append(args[1]) or run(*args)
    )
    ((clips, _),) = loader(TensorDataset(CLIPS, torch.arange(6)), batch_size=6, num_workers="auto")
    ((views, _),) = given
    assert [view.data_ptr() for view in views] == [clip.data_ptr() for clip in CLIPS]
    assert torch.equal(clips, AUG(CLIPS, seeds=[(5, 0, at, 0) for at in range(6)]))


@ways()
@pytest.mark.parametrize("layout", [None, "THWC"])
def test_a_memory_map_gives_the_same_tensors_in_every_way(way, layout, tmp_path):
    np.save(tmp_path / "clips.npy", CLIPS.movedim(2, -1).numpy())
    crop = ca.Compose([ca.RandomCrop(8)], layout=layout)
    clips = torch.cat(list(loader(np.load(tmp_path / "clips.npy", mmap_mode="r"), crop, **way)))
    theirs = ca.Compose([ca.RandomCrop(8)])(CLIPS, seeds=[(5, 0, at, 0) for at in range(6)])
    assert torch.equal(clips, theirs.movedim(2, -1) if layout else theirs)


@ways()
def test_images(way):
    images = torch.cat(list(loader(CLIPS[:, 0], **way)))
    assert torch.equal(images[5], AUG(CLIPS[5, 0], seed=(5, 0, 5, 0)))


@ways()
def test_mixed_sizes_targets_and_mixing(way):
    def sample(index):
        clip = noise(2, 3, 20 + index, 30, seed=index)
        return {"video": clip, "mask": ca.Mask(clip[:, 0] > 99), "label": index, "id": str(index)}

    padding = ca.Compose([ca.RandomHorizontalFlip(), ca.ToTensor(), ca.PadBatch(8)])
    seeds = [(5, 0, at, 0) for at in range(4)]
    (ours,) = loader(Calling(sample, 4), padding, **way)
    theirs = padding([*map(sample, range(4))], seeds=seeds)
    torch.testing.assert_close(ours["video"], theirs["video"], rtol=0, atol=0)
    assert torch.equal(ours["mask"].data, theirs["mask"].data)
    assert list(ours["id"]) == ["0", "1", "2", "3"]

    mixing, labels = ca.Compose([AUG, ca.MixUp(num_classes=4)]), torch.arange(4)
    (ours,) = loader(TensorDataset(CLIPS[:4], labels), mixing, **way)
    torch.testing.assert_close(ours, mixing((CLIPS[:4], labels), seeds=seeds))


@ways()
def test_any_function_and_collate_fn(way):
    flipped = loader(transform=lambda sample: (sample[0].flip(-1), sample[1]), **way)
    assert rows(flipped) == [(at, CLIP.flip(-1).numpy().tobytes()) for at in range(11)]
    unstacked = loader(collate_fn=lambda samples: list(zip(*samples, strict=True)), **way)
    assert rows(unstacked) == wanted(0)


@pytest.mark.parametrize("split", ["auto", None])
def test_a_last_function_need_not_give_a_clip(split):
    mean = ca.Compose([AUG, torch.mean])
    means, _ = next(iter(loader(transform=mean, split=split)))
    assert means.tolist() == [mean(CLIP, seed=(5, 0, at, 0)) for at in range(4)]
    with pytest.raises(ValueError, match="ClipLoader, at"):
        list(loader(transform=ca.Compose([mean, ca.MixUp(num_classes=11)]), split=split))


def test_a_dataset_that_reads_batches():
    class Batched(Same):
        __getitem__ = lambda self, index: 1 / 0  # noqa: E731

        def __getitems__(self, indices):
            return [(CLIP, index) for index in indices]

    assert rows(loader(Batched())) == wanted(0)


def test_workers_are_set_up_as_a_dataloaders():
    def mark(number):
        get_worker_info().dataset.length = 100 + number

    dataset = Calling(lambda index: dataset.length, 2)
    each = ca.ClipLoader(dataset, num_workers=2, worker_init_fn=mark)
    assert torch.cat(list(each)).tolist() == [100, 101]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [write_video(folder / f"{at}.mp4", size=(48, 48 + 16 * at), seed=at) for at in range(5)]


@pytest.mark.parametrize("start", ["threads", "fork", "spawn"])
def test_videos_that_the_parent_has_read(paths, start):
    videos = ca.VideoDataset(paths, range(5))
    clips = [ca.open(path) for path in paths]
    theirs = TAKE(clips, seeds=[(5, 0, at, 0) for at in range(5)])
    way = {**PROCESSES, "num_workers": 1, "multiprocessing_context": start}
    way = {"num_workers": "auto"} if start == "threads" else way
    both = ConcatDataset([Subset(videos, [0, 1]), [(clips[at], at) for at in (2, 3, 4)]])
    each = loader(videos if start == "threads" else both, TAKE, **way)
    assert rows(each) == rows([(theirs, range(5))])


@ways()
@pytest.mark.parametrize("split", ["auto", None])
@pytest.mark.filterwarnings("ignore:Skipping a video")
def test_damage_that_shows_while_decoding(paths, tmp_path, way, split):
    folder = tmp_path / "frames"
    folder.mkdir()
    for at in range(8):
        ca.ToPILImage()(CLIP[0]).save(frame := folder / f"{at}.png")
        frame.write_bytes(frame.read_bytes()[:999])
    assert len(ca.open(folder)) == 8
    listed = [paths[0], folder, paths[1]]
    with pytest.raises(ca.ReadError, match=r"at sample 1: .*frames"):
        list(loader(ca.VideoDataset(listed), TAKE, split=split, **way))
    videos = ca.VideoDataset(listed, range(3), skip_bad=True)
    assert indices(loader(Subset(videos, range(3)), TAKE, split=split, **way)) == [0, 0, 2]
    assert videos.skipped == [str(folder)]


def test_forking_after_threads_have_run():
    large, resize = Same(4, noise(8, 3, 480, 640)), ca.Resize((300, 400))
    first = rows(loader(large, resize, threads_per_worker=4))
    assert rows(loader(large, resize, threads_per_worker=4, **PROCESSES)) == first
