"""Datasets from rows: segments, captions, several labels and windows in seconds."""

import csv
import datetime
import json
import pickle
import tracemalloc
import warnings
import zipfile
from fractions import Fraction
from functools import partial

import datasets
import fsspec
import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader

import clipaug as ca
from tests.support.servers import serving
from tests.support.videos import write_frames, write_video

CACHES = ["none", "raw", "compact"]


def numbered(path, count, fps=10):
    """Each frame shows its number as two flat greys, which survive any compression."""
    frames = np.zeros((count, 32, 32, 3), np.uint8)
    for half, digit in enumerate(divmod(np.arange(count), 16)):
        frames[:, 16 * half : 16 * half + 16] = (8 + 16 * digit)[:, None, None, None]
    return write_video(path, frames=frames, fps=fps, options={"g": "12", "qp": "4"})


def numbers(clip):
    pixels = clip.read() if isinstance(clip, ca.LazyClip) else clip
    return (16 * (pixels[..., 0, 8, 16].int() // 16) + pixels[..., 0, 24, 16] // 16).tolist()


def reader(kind, folder):
    cache = ca.DecodedCache(folder / "cache", compact=kind == "compact")
    return None if kind == "none" else cache.open


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return numbered(tmp_path / "a.mp4", 60)


EPIC = """\
narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,\
start_frame,stop_frame,narration,verb,verb_class,noun,noun_class,all_nouns,all_noun_classes
P01_01_0,P01,P01_01,00:00:01.089,00:00:00.14,00:00:03.37,8,202,open jar,open,3,jar,9,['jar'],[9]
P01_01_1,P01,P01_01,,00:00:04.40,00:00:06.17,264,370,"cut, slowly",cut,7,egg,2,"['egg', 'pan']","[2, 5]"
P02_03_0,P02,P02_03,00:00:00.500,00:00:01.00,00:00:02.00,60,120,wash cup,wash,2,cup,13,['cup'],[13]
P01_01_2,P01,P01_01,00:01:00.000,00:01:00.00,00:01:02.00,3600,3720,dry cup,dry,14,cup,13,['cup'],[13]
P09_01_0,P09,P09_01,00:00:00.500,00:00:01.00,00:00:02.00,60,120,dry pan,dry,14,pan,5,['pan'],[5]
"""  # noqa: E501
CHARADES = """\
id,subject,scene,quality,relevance,verified,script,objects,descriptions,actions,length
AB1CD,X1,Kitchen,6,7,Yes,"Someone stirs, then sits.",chair;pot,They stir;They sit,c092 1.20 2.50;c147 3.00 7.10,6.00
00E27,X2,Hall,5,6,Yes,Someone waits.,,They wait,,4.00
GONE1,X2,Hall,5,6,Yes,Someone sits.,chair,They sit,c011 0.00 1.00,4.00
ZZ9ZZ,X3,Stairs,7,7,No,Someone climbs.,shoe,They climb,c092 0.00 1.00,4.00
"""  # noqa: E501


def check_segments(make, good, bad):
    """`good` has the frames and the label of some rows, and `bad` the error of the others."""

    def parts(item):
        return (item["video"], item["label"]) if isinstance(item, dict) else item[:2]

    dataset, wanted = make(), [(list(frames), label) for frames, label in good.values()]
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert len(each) == len(good) + len(bad)
        assert [(numbers(c), label) for c, label in (parts(each[at]) for at in good)] == wanted
    for at, message in bad.items():
        with pytest.raises(ca.ReadError, match=message):
            dataset[at]

    aug = ca.Compose([ca.CenterTemporalCrop(2, fps=2), ca.ThreeCrop(32)])
    views = make(clips_per_video=3, clip_seconds=0.6, with_index=True, skip_bad=True)
    with pytest.warns(UserWarning, match="Skipping a video"):
        batches = list(ca.ClipLoader(views, aug, batch_size=3, num_workers=0))
    assert len(views.skipped) == len(bad)
    for at, batch in enumerate(batches):
        crops, labels = parts(batch)
        (video,) = set((batch["video_index"] if isinstance(batch, dict) else batch[2]).tolist())
        assert video == at or at in bad
        frames, label = good[video]
        first, _, last = numbers(crops[1])
        assert (first, last) == ([frames[0], frames[5]], [frames[-6], frames[-1]])
        assert labels.tolist() == [label] * 3


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("way", ["list", "file", "frame"])
def test_epic_kitchens(tmp_path, cache, way):
    numbered(tmp_path / "P01/videos/P01_01.MP4", 80)
    numbered(tmp_path / "P02/videos/P02_03.MP4", 40)
    (file := tmp_path / "EPIC_100_train.csv").write_text(EPIC)
    if way == "list":
        times = {"start": "start_timestamp", "end": "stop_timestamp"}
        make = partial(ca.VideoDataset.from_list, file, columns=("video_id", "verb_class"), **times)
    else:
        rows = file if way == "file" else pd.read_csv(file)
        path = "{participant_id}/videos/{video_id}".format_map
        make = partial(ca.VideoDataset.from_records, rows, path=path, label="verb_class")
        item = make(root=tmp_path)[1]
        assert (item["narration"], item["noun_class"]) == ("cut, slowly", 2)
    place = "row 3" if way == "frame" else r"train\.csv, line 5"
    check_segments(
        partial(make, root=tmp_path, reader=reader(cache, tmp_path)),
        {0: (range(2, 34), 3), 1: (range(44, 62), 7), 2: (range(10, 20), 2)},
        {3: rf"{place}: .* 60 s to 62 s is past the end of .*P01_01\.MP4.* 8 s", 4: "P09_01: no"},
    )


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("way", ["list", "records"])
def test_charades(tmp_path, cache, way):
    for name, count in (("AB1CD", 60), ("00E27", 40), ("ZZ9ZZ", 40)):
        numbered(tmp_path / f"{name}.mp4", count)
    (file := tmp_path / "Charades_v1_train.csv").write_text(CHARADES)
    make = partial(ca.VideoDataset.from_list, file)
    if way == "records":
        make = partial(ca.VideoDataset.from_records, file, path="id", label="actions")
    assert make().classes == ["c011", "c092", "c147"]
    check_segments(
        partial(make, reader=reader(cache, tmp_path)),
        {0: (range(12, 25), 1), 1: (range(30, 60), 2), 3: (range(10), 1)},
        {2: "GONE1: no such file"},
    )
    whole = ca.VideoDataset.from_records(
        file, path="id", label=lambda row: [each[:4] for each in row["actions"].split(";") if each]
    )
    assert whole.labels.tolist() == [[0, 1, 1], [0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert (len(whole[1]["video"]), whole[1]["id"], whole[1]["length"]) == (40, "00E27", 4)


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("way", ["jsonl", "table", "embedded"])
def test_a_hugging_face_videofolder(tmp_path, cache, way):
    rows = [
        {"file_name": "x/a.mp4", "text": "Ünï, “two”", "label": "sit", "start": 1.0, "end": 2.5},
        {"file_name": "b.mp4", "text": "Broken", "label": "sit", "start": 0.0, "end": 1.0},
        {"file_name": "x/a.mp4", "text": "To the end", "label": "run", "start": 2.0, "end": None},
    ]
    numbered((folder := tmp_path / "train") / "x/a.mp4", 40)
    (folder / "b.mp4").write_bytes(b"broken")
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    make = partial(ca.VideoDataset.from_list, folder / "metadata.jsonl")
    if way != "jsonl":
        table = datasets.load_dataset(
            "videofolder", data_dir=str(folder), split="train", cache_dir=str(tmp_path / "hf")
        )
        if way == "embedded":
            table.save_to_disk(tmp_path / "saved")
            (folder / "x/a.mp4").unlink()
            table = datasets.load_from_disk(tmp_path / "saved")
        make = partial(ca.VideoDataset.from_records, table)
    item = make()[0]
    assert {key: item[key] for key in ("text", "end")} == {"text": rows[0]["text"], "end": 2.5}
    check_segments(
        partial(make, reader=reader(cache, tmp_path)),
        {0: (range(10, 25), 1), 2: (range(20, 40), 0)},
        {1: "row 1: .*cannot be read" if way == "embedded" else r"b\.mp4: cannot be read"},
    )


def test_a_table_keeps_its_classes_and_its_order(video):
    features = datasets.Features(
        clip=datasets.Video(),
        kind=datasets.ClassLabel(names=["sit", "run"]),
        tags=datasets.List(datasets.ClassLabel(names=["x", "y", "z"])),
    )
    columns = {"clip": ["a.mp4"] * 3, "kind": [0, 1, 1], "tags": [[2], [], [0, 1]]}
    table = datasets.Dataset.from_dict(columns, features).select([2, 0])
    dataset = ca.VideoDataset.from_records(table, label="kind")
    assert (dataset.classes, dataset.labels.tolist()) == (["sit", "run"], [1, 0])
    assert dataset[0] | {"video": None} == {"video": None, "label": 1, "kind": 1, "tags": [0, 1]}
    assert ca.VideoDataset.from_records(table, label="tags")[1]["label"].tolist() == [0, 0, 1]
    assert [*ca.VideoDataset.from_records(table.select_columns("clip"))[1]] == ["video"]


def test_a_streamed_archive(video, tmp_path):
    with zipfile.ZipFile(tmp_path / "videos.zip", "w") as archive:
        archive.write(video, "a.mp4")
        archive.write(numbered(tmp_path / "b.mp4", 20), "b.mp4")
    options = {"split": "train", "streaming": True, "drop_labels": True, "cache_dir": "hf"}
    stream = datasets.load_dataset("videofolder", data_files="videos.zip", **options)
    stream = stream.cast_column("video", datasets.Video(decode=False))
    middle, wanted = ca.CenterTemporalCrop(2), [[29, 30], [9, 10]]
    rows = stream.map(ca.OnColumn(middle, "video"), batched=True, batch_size=1)
    assert [numbers(row["video"]) for row in rows] == wanted
    dataset = ca.VideoDataset.from_records(stream, transform=middle)
    assert [numbers(item["video"]) for item in dataset] == wanted

    with serving(tmp_path) as server:
        rows = {"video": [{"path": f"zip://b.mp4::{server.url}/videos.zip", "bytes": None}]}
        with pytest.raises(ca.ReadError, match="filesystem="):
            ca.OnColumn(middle, "video")(rows)
        assert not server.requests
        (clip,) = ca.OnColumn(middle, "video", filesystem=fsspec.filesystem("http"))(rows)["video"]
    assert numbers(clip) == wanted[1]


def test_other_columns_come_as_they_were(video):
    rows = [
        {"path": video, "caption": "One.", "tags": ["a", "b"], "score": np.float32(0.5)},
        {"path": "a", "caption": "Two.", "tags": [], "score": np.float32(1), "when": {"day": 3}},
    ]
    dataset = ca.VideoDataset.from_records(iter(rows), transform=ca.CenterTemporalCrop(2))
    for item, row in zip(dataset, rows, strict=True):
        assert numbers(item.pop("video")) == [29, 30]
        assert item == {"when": None} | row
    item["tags"].append("changed")
    (batch,) = DataLoader(dataset, 2, collate_fn=ca.collate)
    assert (batch["caption"], batch["tags"]) == (["One.", "Two."], [["a", "b"], []])


@pytest.mark.parametrize("form", ["csv", "excel", "jsonl", "json"])
def test_a_file_keeps_its_captions_whole(video, tmp_path, form):
    captions = ['She says "go", and runs.\n\n# Light\n  soft; even\n', "007", "Café | 👩"]
    rows = [
        {"file_name": "a.mp4", "text": text.strip(), "id": "007", "score": score}
        for text, score in zip(captions, (1, 2.5, 3), strict=True)
    ]
    with open("rows.txt", "w", newline="", encoding="utf-8-sig") as file:
        if "json" in form:
            lines = map(json.dumps, rows) if form == "jsonl" else [json.dumps(rows, indent=1)]
            file.write("\n".join(lines))
        else:
            writer = csv.writer(file, delimiter=";" if form == "excel" else ",")
            writer.writerows([["Captions"], []] * (form == "excel"))
            writer.writerows([[*rows[0]], *(row.values() for row in rows), ["", ""]])
    for item, row in zip(ca.VideoDataset.from_records("rows.txt"), rows, strict=True):
        assert (len(item.pop("video")), item) == (60, row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.mp4,One", "line 1: there is no header"),
        ("path,text,text\na.mp4,x,y", "line 1: two columns are named 'text'"),
        ('path,text\na.mp4,"x\n\ny"\nb.mp4,x,y', "line 5: found 3 columns"),
        ('path,text\na.mp4,"x\nb.mp4,y', "line 2: not valid CSV"),
        ("path,start,end\na.mp4,0,1\nTotal,0,1", "line 3: 'Total' is a sum"),
        ("path,start,end\na.mp4,0,1\nb.mp4,,1", "line 3: it has an end but no start"),
        ('[{"path": "a.mp4"},\n]', "line 2: not valid JSON"),
    ],
)
def test_faults_in_a_file_are_named(tmp_path, text, message):
    (tmp_path / "rows.txt").write_text(text)
    with pytest.raises(ValueError, match=rf"rows\.txt, {message}"):
        ca.VideoDataset.from_records(tmp_path / "rows.txt")


def test_records_are_mixed_in_a_loader(video):
    rows = [{"video": "a.mp4", "label": name, "caption": name} for name in ("run", "sit")]
    aug = ca.Compose([ca.RandomTemporalCrop(2), ca.ToTensor(), ca.MixUp(num_classes=2)])
    (batch,) = ca.ClipLoader(ca.VideoDataset.from_records(rows), aug, batch_size=2)
    assert batch["video"].shape == (2, 2, 3, 32, 32)
    assert torch.allclose(batch["label"].sum(0), torch.ones(2))


def test_the_index_is_in_arrays():
    rows = ({"path": f"{at}.mp4", "start": 0, "end": at + 1, "text": "x"} for at in range(20_000))
    tracemalloc.start()
    try:
        dataset = ca.VideoDataset.from_records(rows)
        objects = sum(each.count for each in tracemalloc.take_snapshot().statistics("filename"))
    finally:
        tracemalloc.stop()
    assert objects < len(dataset) / 4


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ({"start": 1.2, "end": 2}, {}),
        ({"Start Time (s)": "1,2", "End Time (s)": "0:02"}, {}),
        ({"onset": "00:00:01,200", "offset": "2.0"}, {}),
        ({"start": datetime.timedelta(seconds=1.2), "end": datetime.time(0, 0, 2)}, {}),
        ({"start": np.float32(1.2), "end": np.int64(2)}, {}),
        ({"start_ms": 1200, "end_ms": 2000}, {}),
        ({"start_ms": "1,200.0", "end_ms": "2.000,0"}, {}),
        ({"start_frame": 12, "stop_frame": 20.0}, {}),
        ({"start": 12, "end": 20}, {"unit": "frames"}),
        ({"a": 1.2, "b": 2}, {"start": "a", "end": "b"}),
        ({"start": 1.2, "length": 0.8}, {"end": lambda row: row["start"] + row["length"]}),
        ({"start": 0, "end": 1, "start_frame": 12, "end_frame": 20}, {"start": "start_frame"}),
    ],
)
def test_times_as_people_write_them(video, times, options):
    row = {"path": "a.mp4", **times}
    assert numbers(ca.VideoDataset.from_records([row], **options)[0]["video"]) == [*range(12, 20)]
    if "length" not in times:
        with open("list.csv", "w", newline="") as file:
            again = ["a.mp4", *[0, 1] * (len(times) // 2), 5]
            csv.writer(file).writerows([[*row, "label"], [*row.values(), 4], again])
        clip, label = ca.VideoDataset.from_list("list.csv", **options)[0]
        assert (numbers(clip), label) == ([*range(12, 20)], 4)
        assert len(ca.VideoDataset.from_list("list.csv", start=None, columns=(0, None))[0][0]) == 60


def test_segments_at_the_edges(video, tmp_path):
    def frames(start, end, **options):
        rows = [{"path": "a.mp4"}] * 2 + [{"path": "a.mp4", "start": start, "end": end}]
        return numbers(ca.VideoDataset.from_records(rows, **options)[2]["video"])

    assert (
        frames(5.5, 7.9) == frames(5.5, None) == frames(55, 70, unit="frames") == [*range(55, 60)]
    )
    assert frames(1.22, 1.24) == [12]
    for span, unit in (((5.5, 8.1), None), ((6, 7), None), ((60, 61), "frames")):
        with pytest.raises(ca.ReadError, match=r"row 2: .* past the end of .*a\.mp4"):
            frames(*span, unit=unit)
    with pytest.raises(ValueError, match=r"row 2: .* does not end after it starts"):
        frames(2, 2)
    with pytest.warns(UserWarning, match="Skipping.*row 2"):
        assert len(frames(2, 1, skip_bad=True)) == 60
    with pytest.raises(ValueError, match=r"row 2: the segment from 1 s to 2 s of .* span 16"):
        frames(1, 2, transform=ca.CenterTemporalCrop(16))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert frames(1, 1.2, transform=ca.CenterTemporalCrop(3, if_short="loop")) == [10, 11, 10]
    rows = [{"path": write_frames(tmp_path / "frames", 6), "start": 0, "end": 1}]
    with pytest.raises(ValueError, match=r"row 0: .* has no frame rate"):
        ca.VideoDataset.from_records(rows)[0]
    assert len(ca.VideoDataset.from_records(rows, reader=partial(ca.open, fps=4))[0]["video"]) == 4


@pytest.mark.parametrize("times", ["1,2", "417,427", "-1,-1", "0,0"])
def test_a_list_whose_videos_come_once_may_be_cut_already(video, tmp_path, times):
    (tmp_path / "list.csv").write_text(f"path,label,start,end\na.mp4,grade 1 2,{times}")
    with pytest.warns(UserWarning, match="not read.*start= and end="):
        dataset = ca.VideoDataset.from_list("list.csv")
    assert (len(dataset[0][0]), dataset.classes) == (60, ["grade 1 2"])


def test_a_list_is_told_to_read_its_times(video, tmp_path):
    (tmp_path / "list.csv").write_text("path,label,start,end\na.mp4,0,1,2\na,0,417,427")
    dataset = ca.VideoDataset.from_list("list.csv", start="start", end="end")
    assert numbers(dataset[0][0]) == [*range(10, 20)]
    (tmp_path / "list.csv").write_text("path,label,start,end\na.mp4,0,417,427")
    with pytest.raises(ca.ReadError, match=r"list\.csv, line 2: .* past the end"):
        ca.VideoDataset.from_list("list.csv", unit="seconds")[0]


def test_a_subclass_may_use_the_names_of_newer_arguments(video):
    class Own(ca.VideoDataset):
        def __init__(self, paths):
            super().__init__(paths, reader=self._open)
            self.filesystem, self.clip_seconds, self.step_seconds = "mine", 3, 1

        def _open(self, path):
            return ca.open(path).between(0, self.clip_seconds)

    assert [numbers(clip) for clip, _ in Own([video])] == [[*range(30)]]


def test_columns_that_are_numbered(video):
    dataset = ca.VideoDataset.from_records(pd.DataFrame([["sit", "a.mp4"]]), path=1, label=0)
    assert (dataset.classes, len(dataset[0]["video"])) == (["sit"], 60)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "no rows"),
        ({"train": []}, {}, "Pick one split"),
        (["a.mp4"], {}, "row 0 is a str"),
        ([{"uri": "a"}], {}, r"which of \['uri'\] holds the videos"),
        ([{"path": "a"}], {"label": "y"}, r"label must be one of \['path'\]"),
        ([{"path": "a"}, {"path": float("nan")}], {}, "row 1: the path is missing"),
        ([{"path": "a", "label": 1}, {"path": "b"}], {}, "row 1: the label is missing"),
        ([{"path": "a", "label": [1]}, {"path": "b", "label": []}], {}, "different lengths"),
        ([{"path": "a", "label": [3]}], {"classes": ["x", "y"]}, "run from 3 to 3"),
        ([{"path": "a", "label": 1, "y": 2}], {"label": "y"}, "would replace the column 'label'"),
        ([{"path": "a"}], {"label": lambda row: row["y"]}, r"row 0: a function raised KeyError"),
        ([{"path": "a", "start": -1, "end": 1}], {}, "row 0: the start -1 is not seconds"),
        ([{"path": "a", "start": "1,500", "end": 2}], {}, "row 0: the start '1,500'"),
        ([{"path": "a", "start": 0, "t_start": 0, "end": 1}], {}, "several columns may be"),
        ([{"path": "a", "start": 0, "end_ms": 1}], {"start": "start", "end": "end_ms"}, "unit="),
        ([{"path": "a", "f": lambda: 0}], {}, "row 0: its values must be ones that pickle"),
        ([{"path": "a"}], {"unit": "minutes"}, "unit must be one of"),
        ([{"path": "a"}], {"step_seconds": 1}, "clip_seconds must be given"),
        ([{"path": "a"}], {"clip_seconds": 1, "clip_frames": 8}, "clip_frames must be left out"),
        ([{"path": "a"}], {"clip_seconds": 0}, "clip_seconds must be a number above 0"),
        ([{"path": "a", "start": 0, "end": 1e12}], {"clip_seconds": 1, "step_seconds": 1}, "limit"),
    ],
)
def test_faults_are_named(rows, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ca.VideoDataset.from_records(rows, **options)


def test_windows_in_seconds_at_any_rate(tmp_path):
    rates = {"a.mp4": 10, "b.mkv": Fraction(30000, 1001), "c.mp4": 60}
    paths = [numbered(tmp_path / name, round(3 * fps), fps) for name, fps in rates.items()]
    aug = ca.CenterTemporalCrop(5, fps=5)
    spread = ca.VideoDataset(paths, clip_seconds=1, clips_per_video=3)
    sliding = ca.VideoDataset(paths, clip_seconds=1, step_seconds=0.5, with_index=True)
    assert (len(spread), len(sliding)) == (9, 15)
    for video, count in enumerate([10, 30, 60]):
        for number in range(3):
            wanted = [*range(number * count, (number + 1) * count)]
            assert numbers(spread[3 * video + number][0]) == wanted
        for number in range(5):
            clip, _, found, start = sliding[5 * video + number]
            assert numbers(clip) == [*range(number * count // 2, number * count // 2 + count)]
            assert (found, start) == (video, pytest.approx(number / 2, abs=0.01))
            assert np.diff(numbers(aug(clip))).tolist() == [count // 5] * 4
    assert numbers(ca.VideoDataset(paths, clip_seconds=1)[0][0]) == [*range(10, 20)]
    assert [len(c) for c, _ in ca.VideoDataset(paths, clip_seconds=5, step_seconds=1)] == [
        30,
        90,
        180,
    ]


def test_sliding_windows_in_segments(video):
    rows = [
        {"path": "a.mp4", "start": 1, "end": 3.4},
        {"path": "none.mp4", "start": 1, "end": None},
        {"path": "a.mp4", "start": 4, "end": 7},
    ]
    options = {"clip_seconds": 1, "step_seconds": 1, "with_index": True}
    with pytest.raises(ca.ReadError, match=r"none\.mp4"):
        ca.VideoDataset.from_records(rows, **options)
    with pytest.warns(UserWarning, match=r"Skipping a video: .*none\.mp4"):
        dataset = ca.VideoDataset.from_records(rows, skip_bad=True, **options)
    dataset = pickle.loads(pickle.dumps(dataset))
    found = [(item["video_index"], item["window_start"], len(item["video"])) for item in dataset]
    assert found == [(0, 1, 10), (0, 2, 10), (2, 4, 10), (2, 5, 10), (2, 5, 10)]
    assert (len(dataset.skipped), repr(dataset)) == (1, "<VideoDataset of 3 segments, 5 windows>")


@pytest.mark.parametrize("options", [{}, {"end": "duration"}])
def test_a_start_and_a_duration_are_not_taken_for_something_else(video, options):
    rows = [{"path": "a.mp4", "start": 2, "duration": 3}]
    with pytest.raises(ValueError, match="have a start, but no column of ends"):
        ca.VideoDataset.from_records(rows, **options)
    dataset = ca.VideoDataset.from_records(rows, end=lambda row: row["start"] + row["duration"])
    assert numbers(dataset[0]["video"]) == list(range(20, 50))


def test_lists_of_labels_that_a_table_holds_as_text(video):
    rows = [{"path": "a.mp4", "label": text} for text in ("['cup']", "['tap', 'cup']")]
    dataset = ca.VideoDataset.from_records(rows)
    assert (dataset.classes, dataset.labels.tolist()) == (["cup", "tap"], [[1, 0], [1, 1]])
    name = "[something] hits [something]"
    assert ca.VideoDataset.from_records([{"path": "a.mp4", "label": name}]).classes == [name]


def test_a_column_of_targets_is_not_left_behind(video):
    rows = [{"path": "a.mp4", "sound": ca.Series(torch.arange(600), rate=100)}]
    aug = ca.CenterTemporalCrop(10)
    with pytest.raises(ValueError, match="'sound' would not follow its clip"):
        ca.VideoDataset.from_records(rows, transform=aug)[0]
    (batch,) = ca.ClipLoader(ca.VideoDataset.from_records(rows), aug)
    assert batch["sound"].data.tolist() == [list(range(250, 350))]


def test_a_series_that_cannot_be_its_videos(video):
    clip, aug = ca.open(video), ca.CenterTemporalCrop(10)
    with pytest.raises(ValueError, match="time is its first axis"):
        aug(clip, ca.Series(torch.zeros(2, 600), rate=100, start=0))
    with pytest.warns(UserWarning, match="less than half of its clip"):
        aug(clip, ca.Series(torch.zeros(600), rate=441, start=0))


def test_a_name_with_a_hash_on_a_web_server(video, tmp_path):
    video.rename("take #2.mp4")
    with serving(tmp_path) as server:
        options = {"root": server.url, "filesystem": fsspec.filesystem("http")}
        dataset = ca.VideoDataset.from_records([{"path": "take #2.mp4"}], **options)
        assert numbers(dataset[0]["video"][:2]) == [0, 1]
