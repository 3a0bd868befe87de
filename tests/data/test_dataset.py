"""Finding videos, giving their clips, and passing over bad ones."""

import errno
import functools
import multiprocessing
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset

import clipaug as ca
from tests.support.videos import decode_all, write_frames, write_video

TAKE = ca.Compose([ca.CenterTemporalCrop(4), ca.CenterCrop(32)])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    for seed, name in enumerate(["run/b [1].mp4", "run/deep/a.MKV", "jump/c.mp4"]):
        write_video(root / name, seed=seed)
    write_frames(root / "jump/d", 6)
    for stray in ["run/._b.mp4", "run/b.jpg", "jump/d/preview.mp4", "notes.txt", ".git/x.mp4"]:
        (root / stray).parent.mkdir(exist_ok=True)
        (root / stray).touch()
    (root / "run/deep/up").symlink_to(root / "run")
    return root


def test_class_folders(root):
    dataset = ca.VideoDataset.from_folder(root)
    found = [Path(dataset.path(at)).relative_to(root).as_posix() for at in range(len(dataset))]
    assert found == ["jump/c.mp4", "jump/d", "run/b [1].mp4", "run/deep/a.MKV"]
    assert dataset.classes == ["jump", "run"]
    assert [(len(clip), label) for clip, label in dataset] == [(24, 0), (6, 0), (24, 1), (24, 1)]
    assert torch.equal(dataset[-2][0].read(), decode_all(root / "run/b [1].mp4"))
    given = ca.VideoDataset.from_folder(root, classes=["run", "swim", "jump"])
    assert given.labels.tolist() == [2, 2, 0, 0]


def test_folders_that_are_no_dataset(root, tmp_path):
    with pytest.raises(FileNotFoundError, match="none is not a folder"):
        ca.VideoDataset.from_folder(root / "none")
    with pytest.raises(ValueError, match="has no class folder"):
        ca.VideoDataset.from_folder(tmp_path)
    with pytest.raises(ValueError, match="d holds no video or frame folder"):
        ca.VideoDataset.from_folder(root / "jump")
    with pytest.raises(ValueError, match="jump is not one of the classes"):
        ca.VideoDataset.from_folder(root, classes=["run"])


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_splits_are_not_classes(tmp_path):
    touch(tmp_path, "train/run/a.mp4", "val/run/b.mp4")
    with pytest.raises(ValueError, match="holds the splits train, val"):
        ca.VideoDataset.from_folder(tmp_path)
    assert len(ca.VideoDataset.from_folder(tmp_path, classes=["train", "val"])) == 2


def test_thumbnails_are_no_frames(tmp_path):
    videos = ["run/day/a.mp4", "run/day/b.VOB"]
    touch(tmp_path / "run/day", "a.jpg", "b.VOB.png", "folder.jpg", "@eaDir/a.mp4/THUMB.jpg")
    dataset = ca.VideoDataset.from_folder(touch(tmp_path, *videos))
    assert list(map(dataset.path, range(len(dataset)))) == [str(tmp_path / v) for v in videos]


@pytest.mark.parametrize(
    "classes", [{"y": 1, "x": 0}, {"y": "1", "x": "0"}, {1: "y", 0: "x"}, {"2": "y", "1": "x"}]
)
def test_classes_in_a_dict_keep_their_numbers(classes):
    dataset = ca.VideoDataset(["a", "b"], ["y", "x"], classes=classes)
    assert (dataset.labels.tolist(), dataset.classes) == ([1, 0], ["x", "y"])


def test_numbers_as_text_are_numbers():
    assert ca.VideoDataset(["a", "b"], ["10", "2"]).labels.tolist() == [10, 2]
    assert ca.VideoDataset(["a"], ["1"], classes=["x", "y"]).labels.tolist() == [1]
    assert ca.VideoDataset(["a"], ["1"], classes=["1", "2"]).labels.tolist() == [0]


def test_paths_and_labels(root, monkeypatch, tmp_path):
    monkeypatch.chdir(root)
    paths = ["jump/c.mp4", root / "jump/d"]
    named = ca.VideoDataset(paths, ["y", "x"])
    rows = ca.VideoDataset(paths, torch.eye(2))
    bare = ca.VideoDataset(iter(paths))
    monkeypatch.chdir(tmp_path)
    assert (named[0][1], named.classes, bare[0][1]) == (1, ["x", "y"], -1)
    assert torch.equal(rows[1][1], torch.tensor([0.0, 1.0]))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["videos"], {}, "takes a list of paths.*from_folder"),
        ([[]], {}, "is empty"),
        ([{"a.mp4": 1}], {}, "got a dict.*separately"),
        ([["a"], ["x"]], {"classes": {"x", "y"}}, "cannot be a set"),
        ([["a"], ["x"]], {"classes": {"x": 0, "y": 0}}, "a number of its own"),
        ([[("a.mp4", 1)]], {}, r"paths\[0\] is a tuple"),
        ([["a", "b"], [1]], {}, "2 paths and labels of shape"),
        ([["a", "b", "c"], [[1], [2], [1, 2]]], {}, r"differ in length, as labels\[2\].*0 or 1"),
        ([["a", "b"], [1, [1, 2]]], {}, r"differ in length, as labels\[1\]"),
        ([["a", "b"], [["x"], ["x", "y"]]], {}, "differ in length"),
        ([["a", "b"], [torch.ones(1), torch.ones(2)]], {}, "differ in length"),
        ([["a", "b"], np.array([[1], [1, 2]], object)], {}, "differ in length"),
        ([["a"]], {"resolve": "no"}, "resolve must be"),
        ([["a", "b"], [1, "x"]], {}, "all numbers"),
        ([["a"], ["x"]], {"classes": ["y"]}, "'x' is not in classes"),
        ([["a"]], {"clips_per_video": 10}, "clips_per_video needs clip_frames"),
        ([["a"]], {"reader": ca.DecodedCache("x")}, "such as cache.open"),
    ],
)
def test_wrong_arguments(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ca.VideoDataset(*arguments, **options)


def test_a_transform_here_or_as_collation(root):
    inside = next(iter(DataLoader(ca.VideoDataset.from_folder(root, transform=TAKE), 4)))
    after = next(iter(DataLoader(ca.VideoDataset.from_folder(root), 4, collate_fn=TAKE)))
    assert torch.equal(inside[0][0], TAKE(decode_all(root / "jump/c.mp4")))
    assert all(map(torch.equal, inside, after))


def test_a_short_video_is_named_and_never_skipped(root):
    dataset = ca.VideoDataset.from_folder(root, transform=ca.CenterTemporalCrop(16), skip_bad=True)
    with pytest.raises(ValueError, match=r"jump/d: CenterTemporalCrop: .*the clip has 6"):
        dataset[1]


def test_clips_run_evenly_from_first_frame_to_last(root):
    views = ca.Compose([ca.CenterTemporalCrop(3, stride=2), ca.ThreeCrop(48)])
    options = {"clip_frames": 6, "with_index": True, "transform": views}
    dataset = ca.VideoDataset.from_folder(root, clips_per_video=4, **options)
    frames = decode_all(root / "run/b [1].mp4")
    assert (len(dataset), dataset.num_videos) == (16, 4)
    for number, start in enumerate([0, 6, 12, 18]):
        (left, _, right), label, video = dataset[8 + number]
        assert (label, video) == (1, 2)
        assert torch.equal(left, frames[start : start + 5 : 2, ..., :48])
        assert torch.equal(right, frames[start : start + 5 : 2, ..., 16:])
    middle = ca.VideoDataset.from_folder(root, clip_frames=8)
    assert torch.equal(middle[2][0].read(), frames[8:16])
    assert len(middle[1][0]) == 6


def test_making_a_dataset_opens_no_video(tmp_path):
    """None of them could be opened: they are empty or missing."""
    (tmp_path / "list.txt").write_text("".join(f"a/{at}.mp4 {at % 400}\n" for at in range(100_000)))
    (tmp_path / "a").mkdir()
    (tmp_path / "a/0.mp4").touch()
    listed = ca.VideoDataset.from_list(tmp_path / "list.txt", clips_per_video=10, clip_frames=64)
    assert len(listed) == 1_000_000
    with pytest.raises(ca.ReadError, match=r"a/99999\.mp4: no such file"):
        listed[-1]
    found = ca.VideoDataset.from_folder(tmp_path)
    with pytest.raises(ca.ReadError, match=r"a/0\.mp4: is empty"):
        found[0]


def test_a_url_in_a_list_is_a_missing_file(tmp_path):
    (tmp_path / "list.txt").write_text(f"file://{write_video(tmp_path / 'a.mp4')} 1")
    with pytest.raises(FileNotFoundError, match="file:"):
        ca.VideoDataset.from_list(tmp_path / "list.txt")[0]


def given_to_reader(dataset):
    return [name for name, _ in pickle.loads(pickle.dumps(dataset))]


def test_a_reader_gets_urls_as_they_were_given(tmp_path):
    urls = ["s3://bucket/a.mp4", "gs://b//x/../c?d=1", "simplecache::s3://bucket/a.mp4"]
    dataset = ca.VideoDataset([*urls, "a.mp4"], reader=str)
    assert given_to_reader(dataset) == [*urls, str(Path.cwd() / "a.mp4")]
    (tmp_path / "list.txt").write_text("s3://bucket/a.mp4 1\nrun/b.mp4 2")
    for root, second in [(None, f"{tmp_path}/run/b.mp4"), ("s3://c/d", "s3://c/d/run/b.mp4")]:
        dataset = ca.VideoDataset.from_list(tmp_path / "list.txt", root, reader=str)
        assert given_to_reader(dataset) == ["s3://bucket/a.mp4", second]


def test_names_that_are_not_resolved(root, tmp_path):
    names = ["run/a.mp4", "~/b.mp4", "c\\d.mp4"]
    assert given_to_reader(ca.VideoDataset(names, reader=str, resolve=False)) == names
    (tmp_path / "list.txt").write_text("\n".join(names))
    listed = functools.partial(ca.VideoDataset.from_list, tmp_path / "list.txt", resolve=False)
    assert given_to_reader(listed(reader=str)) == names
    assert given_to_reader(listed("top", reader=str))[0] == "top/run/a.mp4"
    with zipfile.ZipFile(tmp_path / "videos.zip", "w") as archive:
        archive.write(root / "jump/c.mp4", names[0])
        clip, _ = listed(reader=lambda name: ca.open(archive.read(name)))[0]
    assert torch.equal(clip.read(), decode_all(root / "jump/c.mp4"))
    with pytest.raises(TypeError, match="from_folder finds its own files"):
        ca.VideoDataset.from_folder(root, resolve=False)


def _private_mb():
    return (
        int(re.search(r"Private_Dirty: +(\d+)", Path("/proc/self/smaps_rollup").read_text())[1])
        / 1e3
    )


def _growth(read, results):
    read(0)
    before = _private_mb()
    for index in range(0, 1_000_000, 16):  # meets every page
        read(index)
    results.put(_private_mb() - before)


def test_workers_do_not_copy_a_million_paths():
    paths = [f"class_{at % 400}/video_{at:07d}.mp4" for at in range(1_000_000)]
    dataset = ca.VideoDataset(paths, np.arange(1_000_000), reader=str)
    fork = multiprocessing.get_context("fork")

    def growth(read, count):
        results = fork.Queue()
        workers = [fork.Process(target=_growth, args=(read, results)) for _ in range(count)]
        for worker in workers:
            worker.start()
        grown = [results.get(timeout=60) for _ in workers]
        for worker in workers:
            worker.join()
        return max(grown)

    assert growth(dataset.__getitem__, 4) < 2
    assert growth(paths.__getitem__, 1) > 50  # a list fails the same measure


@pytest.fixture
def mixed(tmp_path):
    """The fourth is found to be bad only when its frames are decoded."""
    paths = [write_video(tmp_path / f"{at}.mp4", seed=at) for at in range(6)]
    paths[0].unlink()
    paths[2].write_bytes(paths[2].read_bytes()[:900])
    paths[3] = write_frames(tmp_path / "3", 4)
    (paths[3] / "00002.png").write_bytes(b"")
    return functools.partial(ca.VideoDataset, paths, range(6), with_index=True)


def test_bad_files_raise_by_default(mixed):
    dataset = mixed(transform=TAKE)
    for index, name in [(0, "0.mp4"), (2, "2.mp4"), (3, "00002.png")]:
        with pytest.raises(ca.ReadError, match=name):
            dataset[index]
    assert dataset.skipped == []


@pytest.mark.filterwarnings("ignore:Skipping")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_skipped_files_are_counted_across_workers(mixed, context):
    dataset = mixed(transform=TAKE, skip_bad=True)
    loader = DataLoader(
        Subset(dataset, range(6)), None, num_workers=2, multiprocessing_context=context
    )
    for clip, label, video in loader:
        assert label == video
        assert torch.equal(clip, TAKE(decode_all(dataset.path(video))))
    assert dataset.skipped == [dataset.path(video) for video in (0, 2, 3)]


@pytest.mark.parametrize("where", ["reader", "transform"])
@pytest.mark.parametrize(
    "error",
    [OSError(errno.EMFILE, "Too many"), MemoryError(), ConnectionError(), FileNotFoundError()],
)
def test_only_a_read_error_is_skipped(where, error):
    calls = []

    def fail(path):
        calls.append(path)
        raise error

    dataset = ca.VideoDataset(["a", "b"], skip_bad=True, **{"reader": str, where: fail})
    with pytest.raises(type(error)) as raised:
        dataset[0]
    assert (raised.value, calls, dataset.skipped) == (error, [dataset.path(0)], [])


def test_what_a_loader_decodes_is_skipped_too(mixed):
    dataset = mixed(skip_bad=True)
    with pytest.warns(UserWarning, match="Skipping a video") as warned:
        assert dataset._load(3, TAKE)[2] in (1, 4, 5)
    assert "00002.png" in str(warned[0].message)


@pytest.mark.filterwarnings("ignore:Skipping")
@pytest.mark.parametrize(("count", "tries"), [(1, 1), (12, 12), (5000, 100)])
def test_skipping_ends_when_all_are_bad(tmp_path, count, tries):
    dataset = ca.VideoDataset([tmp_path / f"{at}.mp4" for at in range(count)], skip_bad=True)
    with pytest.raises(ca.ReadError, match=rf"{tries} videos? in a row.*0\.mp4"):
        dataset[0]
    assert len(dataset.skipped) == tries


class Doubled(ca.VideoDataset):
    def __getitem__(self, index):
        return 2 * super().__getitem__(index)[1]


def test_pickles_name_one_loader(root, tmp_path):
    reader = ca.DecodedCache(tmp_path).open
    dataset = ca.VideoDataset.from_folder(root, reader=reader, skip_bad=True)
    stored = pickle.dumps(dataset, protocol=0)
    assert set(re.findall(rb"clipaug[\w.]*\n\w+", stored)) == {b"clipaug.data\nblank_object"}
    assert torch.equal(pickle.loads(stored)[1][0].read(), dataset[1][0].read())
    assert pickle.loads(pickle.dumps(Doubled.from_folder(root)))[3] == 2
