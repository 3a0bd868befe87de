"""`FitBucket` and `BucketSampler`."""

import itertools
import pickle
import random
import shutil
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset

import clipaug as ca
from tests.loader.common import INLINE, Calling, on_ranks, ways
from tests.support.clips import noise
from tests.support.videos import write_video

SIZES = [(16, 32), (24, 24), (32, 16)]
AUG = ca.Compose([ca.FitBucket(SIZES, [5, 9], fps=10), ca.RandomHorizontalFlip(), ca.ToTensor()])
# Frames, their size and rate, and the bucket that this makes.
KINDS = [
    (12, (36, 64), 10, (9, 16, 32)),
    (30, (32, 80), 30, (9, 16, 32)),
    (24, (36, 64), 30, (5, 16, 32)),
    (25, (40, 44), 30, (9, 24, 24)),
    (5, (64, 36), 10, (5, 32, 16)),
]
COUNT = 17
BATCH = {5: 3, 9: 2, (9, 24, 24): 1}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("mixed"), []
    for number, (frames, size, fps, _) in zip(range(COUNT), itertools.cycle(KINDS)):
        path = write_video(folder / f"{number}.mp4", frames, size, fps=fps, seed=number)
        shape = {"num_frames": frames, "height": size[0], "width": size[1], "fps": fps}
        rows.append({"path": str(path), "label": number, **shape})
    return rows


@pytest.fixture(scope="module")
def videos(records):
    return ca.VideoDataset.from_records(records)


def bucket_of(number):
    return KINDS[number % len(KINDS)][3]


def loader(videos, aug=AUG, **options):
    sampler = ca.BucketSampler(videos, aug, BATCH)
    return ca.ClipLoader(videos, aug, batch_sampler=sampler, **{"seed": 1, **INLINE, **options})


def seen(batches):
    """Each batch's labels and pixels. All its videos must belong in its bucket."""
    found = []
    for batch in batches:
        count, length, _, *size = batch["video"].shape
        assert {*map(bucket_of, batch["label"].tolist())} == {(length, *size)}
        assert count <= BATCH.get((length, *size), BATCH[length])
        found.append((batch["label"].tolist(), batch["video"].numpy().tobytes()))
    return found


def labels(batches):
    return [label for own, _ in batches for label in own]


@ways("inline", "threads", "processes", "persistent")
def test_each_video_once_an_epoch_at_any_worker_count(videos, way):
    ours, inline = loader(videos, **way), loader(videos)
    epochs = [seen(ours), seen(ours)]
    assert epochs == [seen(inline), seen(inline)]
    assert sorted(labels(epochs[0])) == sorted(labels(epochs[1])) == list(range(COUNT))
    assert labels(epochs[0]) != labels(epochs[1])
    assert len(ours) == len(epochs[0]) == 4 + 1 + 3 + 1


@ways("inline", "processes")
def test_resuming_in_mid_epoch(videos, way):
    whole = loader(videos, seed=None)
    seen(whole)
    batches = iter(whole)
    seen(itertools.islice(batches, 4))
    resumed = pickle.loads(pickle.dumps(loader(videos, **way)))
    resumed.load_state_dict(whole.state_dict())
    other = ca.ClipLoader(videos, AUG, batch_sampler=ca.BucketSampler(videos, AUG, 4))
    with pytest.warns(UserWarning, match="batch_sampler has changed"):
        other.load_state_dict(whole.state_dict())
    next(iter(resumed.batch_sampler))
    assert seen(resumed) == seen(batches)
    assert seen(resumed) == seen(whole)


@pytest.mark.parametrize("ranks", [2, 4, 7])
def test_ranks_get_as_many_batches_and_repeat_nothing(videos, monkeypatch, ranks):
    shares = on_ranks(monkeypatch, ranks, lambda: (len(own := loader(videos)), seen(own)))
    assert {(length, len(own)) for length, own in shares} == {(-(-9 // ranks),) * 2}
    assert sorted(label for _, own in shares for label in labels(own)) == list(range(COUNT))


def test_any_buckets_on_any_ranks_resume_on_others(monkeypatch):
    fit, rand = ca.FitBucket(lengths=[1, 2, 3]), random.Random(0)
    for _ in range(40):
        count, before, after = rand.randint(1, 60), rand.randint(1, 5), rand.randint(1, 5)
        shapes = {"num_frames": [rand.randint(1, 3) for _ in range(count)]}
        drops, sizes = rand.random() < 0.3, {length: rand.randint(2, 4) for length in (1, 2, 3)}
        data = torch.arange(count)
        sampler = ca.BucketSampler(data, fit, sizes, shapes=shapes, drop_last=drops)

        def run(state=None, steps=None, data=data, sampler=sampler):
            own = ca.ClipLoader(data, batch_sampler=sampler, seed=0, shard="exact")
            sampler.set_epoch(0)
            own.load_state_dict(state or own.state_dict())
            return [batch.tolist() for batch in itertools.islice(own, steps)], own.state_dict()

        whole = [own for own, _ in on_ranks(monkeypatch, before, run)]
        used = [index for own in whole for batch in own for index in batch]
        assert len(set(used)) == len(used) <= count
        assert drops or len(used) == count
        is_even = len(set(map(len, whole))) == 1
        assert is_even or all(len(batch) == 1 for own in whole for batch in own)
        if (steps := rand.randint(0, len(whole[-1]))) in (0, len(whole[0])):
            continue
        state = on_ranks(monkeypatch, before, lambda steps=steps: run(None, steps))[0][1]
        rest = on_ranks(monkeypatch, before, lambda state=state: run(state)[0])
        assert rest == [own[steps:] for own in whole]
        if not drops:
            rest = on_ranks(monkeypatch, after, lambda state=state: run(state)[0])
            batches = [*(own[:steps] for own in whole), *rest]
            assert sorted(i for own in batches for batch in own for i in batch) == sorted(used)


def test_too_few_items_are_repeated(videos, monkeypatch):
    shares = on_ranks(monkeypatch, 3, lambda: seen(loader(Subset(videos, [0, 4]))))
    assert [len(own) for own in shares] == [1, 1, 1]
    assert len({pixels for own in shares for _, pixels in own}) == 3


def groups(sampler):
    return {bucket: indices.tolist() for bucket, indices in sampler.buckets.items()}


def test_columns_give_what_a_scan_does(videos, records, monkeypatch):
    wanted = groups(ca.BucketSampler(videos, AUG, 2))
    assert wanted == {b: [n for n in range(COUNT) if bucket_of(n) == b] for *_, b in KINDS}
    monkeypatch.delattr("clipaug.io.opening.open")
    frame = pd.DataFrame(records)
    durations = frame.assign(Duration=frame.num_frames / frame.fps).drop(columns="num_frames")
    table = datasets.Dataset.from_list(records)
    for shapes in ("columns", records, frame, durations, frame.to_dict("list"), table):
        assert groups(ca.BucketSampler(videos, AUG, 2, shapes=shapes)) == wanted
    from_table = ca.VideoDataset.from_records(table)
    assert groups(ca.BucketSampler(from_table, AUG, 2, shapes="columns")) == wanted


@pytest.mark.parametrize("shapes", ["scan", "columns"])
def test_segments_windows_and_wrappers(records, shapes):
    rows = [records[1] | {"start": 0.2, "end": end} for end in (0.7, None)]
    segments = ca.VideoDataset.from_records(rows)
    windows = ca.VideoDataset.from_records(records[3:4], clip_seconds=0.5, step_seconds=0.25)
    whole = ca.VideoDataset.from_records(records)
    dataset = ConcatDataset([segments, windows, Subset(whole, [-1, 4])])
    fit = ca.FitBucket(SIZES, [5, 8, 9], fps=10)
    wanted = {}
    for index in range(len(dataset)):
        length, _, *size = fit(dataset[index]["video"]).shape
        wanted.setdefault((length, *size), []).append(index)
    assert groups(ca.BucketSampler(dataset, fit, 2, shapes=shapes)) == wanted
    assert len(wanted) == 5


def test_a_saved_scan(records, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(records[0]["path"]).parent)
    videos, file = ca.VideoDataset([f"{n}.mp4" for n in range(COUNT)]), tmp_path / "new/scan"
    wanted = groups(ca.BucketSampler(videos, AUG, 2, scan_file=file))
    assert [*file.parent.iterdir()] == [file]
    monkeypatch.delattr("clipaug.io.opening.open")
    for saved in (file, Path(__file__).parents[1] / "stored/format_1_scan.npz"):
        assert groups(ca.BucketSampler(videos, AUG, 2, scan_file=saved)) == wanted
    with pytest.raises(ValueError, match="scan of other videos"):
        ca.BucketSampler(Subset(videos, range(COUNT)[::-1]), AUG, 2, scan_file=file)
    for contents in (b"", b"notes", file.read_bytes()[:200]):
        file.write_bytes(contents)
        with pytest.raises(ValueError, match="not a saved scan"):
            ca.BucketSampler(videos, AUG, 2, scan_file=file)
        assert file.read_bytes() == contents


def test_bad_videos_are_left_out_or_replaced_from_their_bucket(records, tmp_path):
    rows = [row | {"path": shutil.copy(row["path"], tmp_path)} for row in records]
    Path(rows[2]["path"]).write_text("damaged")
    with pytest.raises(ca.ReadError, match=r"2\.mp4"):
        loader(ca.VideoDataset.from_records(rows))
    with pytest.warns(UserWarning, match=r"2\.mp4"):
        ours = loader(ca.VideoDataset.from_records(rows, skip_bad=True))
    assert ours.batch_sampler.left_out.tolist() == [2]
    for number in (4, 8):
        Path(rows[number]["path"]).write_text("damaged later")
    with pytest.warns(UserWarning, match="Skipping"):
        found = labels(seen(ours))
    assert (len(found), set(found)) == (COUNT - 1, set(range(COUNT)) - {2, 4, 8})


@pytest.mark.parametrize("place", ["loader", "dataset", "device"])
def test_the_batchs_bucket_reaches_the_pipeline(records, place):
    fit = ca.FitBucket(SIZES, [9])
    aug = ca.Compose([ca.PerBatch(ca.RandomInvert()), fit]) if place == "device" else fit
    videos = ca.VideoDataset.from_records(
        records[3:5], transform=aug if place == "dataset" else None
    )
    wrong = {"num_frames": [9, 9], "height": [10, 10], "width": [20, 20]}
    sampler = ca.BucketSampler(videos, aug, 2, shapes=wrong)
    ours = ca.ClipLoader(
        videos, None if place == "dataset" else aug, batch_sampler=sampler, **INLINE
    )
    with pytest.warns(UserWarning, match="shorter than its batch's bucket"):
        assert [batch["video"].shape for batch in ours] == [(2, 9, 3, 16, 32)]
    assert fit(noise(9, 3, 40, 40)).shape == (9, 3, 24, 24)
    fit.sizes = [(8, 8)]
    with pytest.raises(ValueError, match="none of this step's"):
        list(ours)


def test_with_no_sampler_the_error_names_it(videos):
    for split in ("auto", None):
        with pytest.raises(ValueError, match=r"ca\.BucketSampler"):
            list(ca.ClipLoader(videos, AUG, batch_size=4, split=split))


def test_short_videos(videos):
    with pytest.warns(UserWarning, match="leaves out 6 items of 17"):
        sampler = ca.BucketSampler(videos, ca.FitBucket(None, [9], fps=10), 4)
    assert sampler.left_out.tolist() == [2, 4, 7, 9, 12, 14]
    assert "9 frames: 11 items in batches of 4\n  left out: 6 items" in repr(sampler)
    with pytest.raises(ValueError, match="has 8 frames at 10 fps, and the shortest length is 9"):
        ca.FitBucket(None, [9], fps=10)(videos[2]["video"])
    looping = ca.FitBucket(None, [5], if_short="loop")
    assert looping(torch.arange(3.0).view(3, 1, 1, 1)).flatten().tolist() == [0, 1, 2, 0, 1]


def test_a_plain_dataloader_and_a_dataset_of_your_own():
    fit = ca.FitBucket(SIZES, [2, 4], start="first")
    raw = Calling(lambda index: (noise(2 + index % 3, 3, 20, 20 + 20 * (index % 2)), index), 12)
    sampler = ca.BucketSampler(raw, fit, lambda frames, height, width: 8 // frames)
    plain = DataLoader(Calling(lambda index: fit(raw[index]), 12), batch_sampler=sampler)
    first, second = ([index for _, own in plain for index in own.tolist()] for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(12))


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ((1080, 1920), (720, 1280)),
        ((700, 1244), (720, 1280)),
        ((540, 960), (480, 832)),
        ((100, 178), (240, 416)),
        ((2000, 2000), (320, 320)),
        ((1920, 1080), (832, 480)),
        ((600, 1100), (464, 864)),
    ],
)
def test_the_nearest_aspect_at_the_largest_size_that_is_filled(source, wanted):
    fit = ca.FitBucket([(240, 416), (480, 832), (464, 864), (720, 1280), (320, 320), (832, 480)])
    assert fit.sample(torch.empty(1, 3, *source)).output.size == wanted


def test_the_pixels_and_the_frames():
    clip = noise(20, 3, 45, 100)
    for start, first in (("first", 0), ("center", 3)):
        fit = ca.FitBucket([(18, 30)], [7, 30], fps=15, source_fps=30, start=start)
        steps = ca.Compose([ca.Resize((18, 40)), ca.CenterCrop((18, 30))])
        assert torch.equal(fit(clip), steps(clip[first : first + 13 : 2]))
        assert (fit.to_module()(clip).int() - fit(clip)).abs().max() <= 1
    fit = ca.FitBucket([(18, 30)], [19], crop="random")
    assert len({fit(clip, seed=seed).numpy().tobytes() for seed in range(300)}) == 2 * 11


def test_tune_takes_a_bucket_sampler(videos):
    sampler = ca.BucketSampler(videos, AUG, BATCH)
    result = ca.tune(videos, AUG, batch_sampler=sampler, seconds=0, verbose=False)
    assert result.best.clips_per_second > 0
    assert "batch_size" not in result.line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": ca.Resize(8)}, "one FitBucket"),
        ({"transform": ca.Compose([ca.RandomTemporalCrop(8), AUG])}, "changes the length before"),
        ({"batch_size": {5: 1}}, "no entry for 9 frames of 16x32"),
        ({"batch_size": lambda *_: 0}, "batch size for 5 frames of 16x32 must be"),
        ({"shapes": {"height": [1]}}, r"shape \(1,\), and the dataset has 17 items"),
        ({"shapes": {"height": ["tall"] * COUNT}}, "must hold numbers"),
        ({"shapes": {"height": np.zeros(COUNT)}}, "row 0 has the height 0"),
        ({"shapes": {"height": np.ones(COUNT)}}, "length .* of item 0 is not known"),
        ({"shapes": {"frames": np.full(COUNT, 9)}}, "fps .* of item 0 is not known"),
        ({"shapes": {"size": []}}, "none of the columns"),
        ({"shapes": "scan.npz"}, 'must be "scan", "columns" or a table'),
        ({"dataset": iter(())}, "map-style"),
    ],
)
def test_mistakes(videos, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ca.BucketSampler(**{"dataset": videos, "transform": AUG, "batch_size": 2, **options})


@pytest.mark.parametrize("arguments", [(), ((256, 256),), ([],), (None, [0]), ([(1, 2, 3)],)])
def test_bad_buckets(arguments):
    with pytest.raises(ValueError, match=r"FitBucket: (sizes|lengths) must be"):
        ca.FitBucket(*arguments)
