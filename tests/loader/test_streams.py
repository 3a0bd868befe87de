"""WebDataset shards and Hugging Face streams, straight into a loader."""

import itertools
import tarfile
import warnings

import datasets
import fsspec
import pytest
import torch
import webdataset as wds

import clipaug as ca
from tests.loader.common import INLINE, on_ranks, ways
from tests.support.servers import serving
from tests.support.videos import write_video

AUG = ca.Compose([ca.UniformTemporalSubsample(6), ca.RandomResizedCrop(8)])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    suffixes = itertools.cycle(["mp4", "mkv"])
    return [write_video(folder / f"{n}.{next(suffixes)}", 12, (32, 32), seed=n) for n in range(8)]


@pytest.fixture(scope="module")
def late_damage(tmp_path_factory):
    """A video that opens, and whose last frames cannot be decoded."""
    path = write_video(tmp_path_factory.mktemp("late") / "a.mp4", 24, options={"g": "4"})
    data = bytearray(path.read_bytes())
    end = data.index(b"moov") - 4
    data[end - end // 4 : end] = b"\xff" * (end // 4)
    clip = ca.open(bytes(data))
    with pytest.raises(ca.ReadError):
        AUG(clip)
    return bytes(data)


def write_shards(folder, files, changes=None):
    """Two shards of four. `changes` has new fields for some samples, or None to drop one."""
    for shard in range(2):
        with wds.TarWriter(str(folder / f"{shard}.tar")) as out:
            for n in range(4 * shard, 4 * shard + 4):
                sample = {files[n].suffix[1:]: files[n].read_bytes(), "cls": n, "txt": f"take {n}"}
                sample |= {"__key__": f"clip{n}", **(changes or {}).get(n, {})}
                out.write({key: value for key, value in sample.items() if value is not None})
    return [str(folder / f"{shard}.tar") for shard in range(2)]


def shards(urls, **options):
    return wds.WebDataset(urls, shardshuffle=False, **options).decode()


def loader(stream, aug=AUG, **options):
    return ca.ClipLoader(stream, aug, **{"batch_size": 2, "seed": 3, **options})


def numbers(batches, key="cls"):
    return [number for batch in batches for number in batch[key].tolist()]


@ways()
def test_webdataset(files, tmp_path, way):
    batches = list(loader(shards(write_shards(tmp_path, files)), **way))
    assert sorted(numbers(batches)) == list(range(8))
    clips = torch.cat([batch["video"] for batch in batches])
    texts = [text for batch in batches for text in batch["txt"]]
    for number, clip, text in zip(numbers(batches), clips, texts, strict=True):
        index = 2 * (number % 4) + number // 4 if way.get("worker_type") == "processes" else number
        assert torch.equal(clip, AUG(ca.open(files[number]), seed=(3, 0, index, 0)))
        assert text == f"take {number}"


def test_tuples_several_videos_and_samples_that_are_left_alone(files, tmp_path):
    urls = write_shards(tmp_path, files)
    clips, labels = next(iter(loader(shards(urls).to_tuple("mp4;mkv", "cls"))))
    assert (clips.shape, labels.tolist()) == ((2, 6, 3, 8, 8), [0, 1])
    pair = {"left.mp4": files[0].read_bytes(), "right.mp4": files[0].read_bytes()}
    (batch,) = loader(iter([pair]))
    assert torch.equal(batch["left.mp4"], batch["right.mp4"])
    (batch,) = loader(iter([pair]), ca.Compose([AUG], keys={"right.mp4": "clip"}))
    assert (batch["left.mp4"], batch["right.mp4"].ndim) == ([pair["left.mp4"]], 5)
    for transform in (None, dict.copy):
        assert next(iter(loader(iter([pair]), transform)))["left.mp4"] == [pair["left.mp4"]]


@pytest.mark.parametrize("split", ["auto", None])
@pytest.mark.parametrize("damage", ["header", "frames", "missing"])
def test_errors_name_the_key_and_skip_bad_goes_on(files, late_damage, tmp_path, damage, split):
    video = {"header": b"nonsense", "frames": late_damage, "missing": None}[damage]
    stream = shards(write_shards(tmp_path, files, {0: {"mp4": video}, 6: {"mp4": video}}))
    with pytest.raises(ca.ReadError, match=r"sample 0 \(key 'clip0' in .*0\.tar\)"):
        list(loader(stream, split=split))
    for batch_size in (1, 2):
        ours = loader(stream, split=split, skip_bad=True, batch_size=batch_size)
        with pytest.warns(UserWarning, match="Skipping a video: key 'clip[06]'"):
            batches = list(ours)
        assert (len(batches), set(numbers(batches))) == (8 // batch_size, {1, 2, 3, 4, 5, 7})
        assert len(torch.cat([batch["video"] for batch in batches]).unique(dim=0)) == 8


@pytest.mark.parametrize("split", ["auto", None])
def test_a_field_that_a_sample_lacks_or_that_is_damaged(files, tmp_path, split):
    stream = shards(write_shards(tmp_path, files, {1: {"txt": None}, 7: {"cls": b"seven"}}))
    batches = iter(loader(stream, split=split))
    assert next(batches)["txt"] == ["take 0", None]
    with pytest.raises(Exception, match=r"after key 'clip6'.*invalid literal"):
        list(batches)


def test_a_shuffle_with_no_seed_resumes(files, tmp_path):
    stream = shards(write_shards(tmp_path, files)).shuffle(8)
    whole, resumed = loader(stream), loader(stream, seed=None)
    first = numbers([next(batches := iter(whole))])
    resumed.load_state_dict(whole.state_dict())
    rest = numbers(batches)
    assert numbers(resumed) == rest
    assert first + rest != numbers(whole)


def test_other_errors_are_not_skipped(files, tmp_path):
    stream = shards(write_shards(tmp_path, files))
    with pytest.raises(ValueError, match=r"key 'clip0'.*span 99"):
        list(loader(stream, ca.RandomTemporalCrop(99), skip_bad=True))
    with pytest.raises(FileNotFoundError, match=r"sample 8 \(after key 'clip7'"):
        list(loader(shards([*write_shards(tmp_path, files), "none.tar"]), skip_bad=True))
    bad = {number: {"mp4": b"x", "mkv": None} for number in range(8)}
    with pytest.raises(ca.ReadError, match="none of 8 samples"), pytest.warns(match="Skipping"):
        list(loader(shards(write_shards(tmp_path, files, bad)), skip_bad=True))


@pytest.mark.parametrize("member", ["clip2.cls", "clip2.mp4", "clip2.txt"])
def test_a_shard_that_breaks_off(files, tmp_path, member):
    urls = write_shards(tmp_path, files, {5: {"cls": b"five"}})
    with tarfile.open(urls[0]) as archive:
        end = archive.getmember(member).offset_data
    with open(urls[0], "r+b") as file:
        file.truncate(end)
    with pytest.raises(tarfile.ReadError, match=r"after key 'clip[01]'"):
        list(loader(shards(urls)))
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", UserWarning)
        assert numbers(loader(shards(urls), skip_bad=True)) == [0, 1, 4, 6, 7]
    text = " ".join(str(warning.message) for warning in said)
    assert "0.tar" in text
    assert "clip5" in text


@pytest.mark.filterwarnings("ignore:Skipping")
def test_resuming_and_ranks_with_bad_samples(files, tmp_path, monkeypatch):
    urls = write_shards(tmp_path, files, {4: {"mp4": b"x"}, 5: {"mkv": b"x"}})
    whole = loader(shards(urls), skip_bad=True)
    batches = iter(whole)
    next(batches), next(batches)
    resumed = loader(shards(urls), skip_bad=True, **INLINE)
    resumed.load_state_dict(whole.state_dict())
    for ours, wanted in zip(resumed, batches, strict=True):
        assert torch.equal(ours["video"], wanted["video"])
    split = shards(urls, nodesplitter=wds.split_by_node)
    shares = on_ranks(monkeypatch, 2, lambda: numbers(loader(split, skip_bad=True)))
    assert (shares[0], len(shares[1]), set(shares[1])) == ([0, 1, 2, 3], 4, {6, 7})


@pytest.mark.parametrize("form", ["video", "paths", "parquet", "webdataset"])
def test_hugging_face_streams(files, tmp_path, form):
    (bad := tmp_path / "bad.mp4").write_text("nonsense")
    paths = [files[0], files[2], bad, files[4]]
    table = datasets.Dataset.from_dict({"clip": [*map(str, paths)], "cls": [0, 1, 2, 3]})
    options = {"split": "train", "streaming": True, "cache_dir": tmp_path}
    if form == "paths":
        stream = table.to_iterable_dataset()
    elif form == "video":
        stream = table.cast_column("clip", datasets.Video()).to_iterable_dataset()
    elif form == "parquet":
        rows = [{"path": path.name, "bytes": path.read_bytes()} for path in paths]
        table = datasets.Dataset.from_dict({"clip": rows, "cls": [0, 1, 2, 3]})
        table.cast_column("clip", datasets.Video()).to_parquet(file := tmp_path / "a.parquet")
        stream = datasets.load_dataset("parquet", data_files=str(file), **options)
    else:
        url = write_shards(tmp_path, paths * 2)[0]
        stream = datasets.load_dataset("webdataset", data_files=url, **options)
    with pytest.raises(ca.ReadError, match=r"sample 2 \(.*(bad\.mp4|clip2)"):
        list(loader(stream))
    with pytest.warns(UserWarning, match=r"bad\.mp4|clip2"):
        batches = list(loader(stream, skip_bad=True))
    assert numbers(batches) == [0, 1, 3, 3]
    assert torch.equal(batches[0]["video"][1], AUG(ca.open(files[2]), seed=(3, 0, 1, 0)))


def test_a_hugging_face_stream_is_shuffled_anew_each_epoch(files):
    table = datasets.Dataset.from_dict({"video": [*map(str, files)], "cls": range(8)})
    stream = table.cast_column("video", datasets.Video()).to_iterable_dataset(4).shuffle(0)
    ours = loader(stream)
    first, second = numbers(ours), numbers(ours)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(8))


def test_a_hugging_face_stream_that_resumes_by_itself(files):
    table = datasets.Dataset.from_dict({"video": [*map(str, files)], "cls": range(8)})
    first, second = (table.to_iterable_dataset() for _ in range(2))
    list(itertools.islice(first, 6))
    second.load_state_dict(first.state_dict())
    assert numbers(loader(second)) == [6, 7]


def test_remote_paths_need_a_file_system(files):
    with serving(files[0].parent) as server:
        rows = [{"video": f"{server.url}/0.mp4"}]
        with pytest.raises(ca.ReadError, match="filesystem="):
            list(loader(iter(rows)))
        assert not server.requests
        (batch,) = loader(iter(rows), filesystem=fsspec.filesystem("http"))
    assert torch.equal(batch["video"][0], AUG(ca.open(files[0]), seed=(3, 0, 0, 0)))


def test_tune_opens_them_too(files, tmp_path):
    result = ca.tune(
        shards(write_shards(tmp_path, files)), AUG, batch_size=2, seconds=0, verbose=False
    )
    assert result.seconds["decode"] > 0
