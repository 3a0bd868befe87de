"""Whatever our readers are given, they read it or refuse it in their own words, and quickly."""

import json
import random
import re
import struct

import numpy as np
import pytest
import torch
import yaml

import clipaug as ca
from tests.stress.mutations import mutated, only_own_errors
from tests.support.catalogue import EXAMPLES
from tests.support.clips import noise
from tests.support.effort import EFFORT
from tests.support.videos import write_video

_LISTS = [
    "a/1.mp4 0\na/2.mp4 1\nb/3 x.avi 2\nb/4.mp4 0\n",
    'path,label\n"a/1.mp4",run\na/2.mp4,"high jump"\nb/4.mp4,run\n',
    "My videos\n\nfile;class;start\na/1.mp4;1;0\na/2.mp4;2;5\n",
    "a/1\t30\t1\na/2\t40\t2\nb/take 2\t9\t1\n",
    "a/1 30 1\nb/take 2 7\na/2 40 2\n",
    "label video frames\nrun a/1.mp4 30\nwalk a/2.mp4 30\n",
    "label,youtube_id,time_start,time_end,split\nrun,1,0,10,train\nwalk,2,5,15,train\n",
    "1|run\n2|walk\n",
    "a/1.mp4\na/2.mp4\n",
]
_CLASSES = ["1 run\n2 high jump\n0 walk\n", "id,name\n0,run\n1,walk\n2,a\n", "name\nrun\nwalk\n"]
_TEXT = [
    *'\n\n\r\t\t,,;|""\'  #/\\.-0[{~*\0\x0b\x1c\x85\xa0\u2028\ufeff\u0663\u00b2\U0001f600',
    *("\r\n", '""', "..", "1.0", "-1", "1e9", "nan", "9" * 19, "9" * 5000, "x" * 300, ".mp4"),
    *("path", "label", "youtube_id", "total", "time_start", "\npath,label\n"),
]
_NUMBERS = [0, 1, 7, 8, 16, 255, 65536, 2**31 - 1, 2**31, 2**32 - 1]
_VIDEOS = {
    "b_frames.mp4": {},
    "fragments.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {},
    "a.avi": {"codec": "mpeg4"},
    "a.ts": {},
    "a.flv": {},
    "a.asf": {"codec": "wmv2"},
    "a.gif": {"codec": "gif", "pixel_format": "rgb8"},
}


def fuzz(count, attempt):
    """`attempt` says whether its input was refused. Both must come up, or the cases test little."""
    refused = sum(bool(attempt(random.Random(seed), seed)) for seed in range(count * EFFORT))
    assert 0.02 < refused / (count * EFFORT) < 0.98


def _text(rand, texts):
    return mutated(rand, rand.choice(texts).encode(), [word.encode() for word in _TEXT])


@pytest.mark.filterwarnings("ignore:.*the times")
def test_list_files(tmp_path):
    root, listed, classes = tmp_path / "videos", tmp_path / "list.txt", tmp_path / "classes.txt"
    for folder in ("a", "b/take 2"):
        (root / folder).mkdir(parents=True)
    for name in ("a/1.mp4", "a/2.mp4", "b/4.mp4"):
        (root / name).touch()

    def attempt(rand, seed):
        damages_classes = rand.random() < 0.25
        listed.write_bytes(rand.choice(_LISTS).encode() if damages_classes else _text(rand, _LISTS))
        classes.write_bytes(_text(rand, _CLASSES))
        columns = rand.choice([None] * 6 + [(0, 1), (1, None), ("path", "label")])
        options = {"classes": classes if damages_classes else None, "columns": columns}
        case = seed, options, listed.read_bytes(), damages_classes and classes.read_bytes()
        with only_own_errors(ValueError, tmp_path, case) as refusals:
            dataset = ca.VideoDataset.from_list(listed, root, **options)
            assert len([dataset.path(at) for at in range(len(dataset))]) == len(dataset.labels) > 0
        return refusals

    fuzz(1500, attempt)


@pytest.mark.parametrize("word", ["\t", " ", "1", ",", '" ', ".mp4 ", "a/", " 1"])
def test_a_long_run_takes_no_long_time(tmp_path, word):
    run, listed = word * (120_000 // len(word)), tmp_path / "list.txt"
    for text in (_LISTS[0], _LISTS[3], _LISTS[4], _LISTS[7], _CLASSES[0])[: EFFORT + 1]:
        for at in (3, len(text) - 3, len(text) - 1):
            listed.write_text(f"{text[:at]}{run}|{text[at:]}")
            with only_own_errors(ValueError, listed, (text, at)):
                ca.VideoDataset.from_list(listed)
            with only_own_errors(ValueError, listed, (text, at)):
                ca.VideoDataset([listed], [0], classes=listed)
    with only_own_errors(ValueError, "TimmRandAugment", word):
        ca.TimmRandAugment(f"rand-m{run}x")


def test_policy_strings():
    numbers = [
        "0",
        "1",
        "9",
        "30",
        "0.5",
        ".",
        "inf",
        "nan",
        "1e3",
        "9" * 400,
        "0." + "0" * 400 + "1",
    ]
    words = [
        word.encode() for word in (*numbers, *_TEXT, "-m", "-n", "-mstd", "-mmax", "-p", "-inc")
    ]
    clips = noise(1, 3, 5, 6), noise(1, 3, 5, 6, dtype=torch.float32)

    def attempt(rand, seed):
        names = rand.sample(["m", "n", "mstd", "mmax", "p", "inc"], rand.randint(0, 3))
        config = "-".join(["rand", *(name + rand.choice(numbers) for name in names)])
        if rand.random() < 0.5:
            config = mutated(rand, config.encode(), words).decode(errors="surrogateescape")
        with only_own_errors(ValueError, "TimmRandAugment: ", config) as refusals:
            policy = ca.TimmRandAugment(config)
        if not refusals:
            assert policy(rand.choice(clips), seed=seed).isfinite().all(), config
        return refusals

    fuzz(800, attempt)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mask", [False, True])
def test_cache_entries(tmp_path, mask):
    source = tmp_path / "masks.npy" if mask else write_video(tmp_path / "a.mp4", 3, (16, 16))
    if mask:
        np.save(source, noise(3, 4, 4).numpy())
    cache = ca.DecodedCache(tmp_path / "cache", 4)
    wanted, entry = cache.open(source, mask=mask).spec, cache.entry(source, mask=mask)
    whole = entry.read_bytes()
    values = [
        b"0",
        b"-1",
        b"2",
        b"1e999",
        b"NaN",
        b"9" * 30,
        b"1e-320",
        b"null",
        b"true",
        b"[]",
        b"{}",
    ]
    words = [*values, b"\n", b'"', b"[" * 5000, *(struct.pack("d", x) for x in (-1e308, 1e308, 0))]

    def attempt(rand, seed):
        at = rand.choice(list(re.finditer(rb"[0-9.]+|null", whole)))
        replaced = whole[: at.start()] + rand.choice(values) + whole[at.end() :]
        entry.write_bytes(replaced if rand.random() < 0.4 else mutated(rand, whole, words))
        with only_own_errors(ValueError, "Upgrade clipaug", (seed, entry.read_bytes()[-300:])):
            inode = entry.stat().st_ino
            clip = cache.open(source, mask=mask)
            assert clip.spec == wanted
            assert len(clip.read()) == len(ca.RandomTemporalCrop(3)(clip) if not mask else clip)
            assert "LazyClip" in repr(clip[1:])
            return entry.stat().st_ino != inode  # a refused entry is made again

    fuzz(400, attempt)


@pytest.mark.parametrize("name", _VIDEOS)
def test_video_files(tmp_path, name):
    """Headers and packet lists are ours to read, and lie mostly near the ends of a file."""
    whole = write_video(tmp_path / name, 14, (16, 16), **_VIDEOS[name]).read_bytes()
    words = [struct.pack(f"{order}I", number) for number in _NUMBERS for order in "<>"]
    words += [b"\0" * 40, b"\xff" * 8, b"moov", b"moof", b"ctts", b"\0\0\1\xb6", b"\0\0\0\1mdat"]

    def attempt(rand, seed):
        content = bytearray(mutated(rand, whole, words) if rand.random() < 0.3 else whole)
        for _ in range(rand.randint(1, 3)):
            at, word = rand.randint(0, len(content)), rand.choice(words)
            content[at : at + len(word)] = word
        (path := tmp_path / f"damaged_{name}").write_bytes(content)
        with only_own_errors(ca.ReadError, path, seed) as refusals, ca.open(path) as clip:
            picked = [len(clip) - 1, 0, len(clip) // 2]
            assert clip.read(picked).shape == (3, 3, *clip.size)
            assert len(clip.timestamps) == len(clip)
        return refusals

    fuzz(80, attempt)


@pytest.mark.parametrize("suffix", [".json", ".yaml"])
def test_configs(tmp_path, suffix):
    steps = [step for step in EXAMPLES if not isinstance(step, ca.Lambda | ca.OnBatch)]
    configs = [step.to_dict() for step in steps if not isinstance(step, ca.LinearTransformation)]
    configs += [{"type": f"recipes.{name}", "num_frames": 2} for name in ca.recipes.names()]
    values = [
        *(None, True, -1, 0, 10**30, 1e308, "", "x" * 300, [], {}, [[]], [1, "a"], [[1], [1, 2]]),
        *({"type": kind} for kind in ("object", "dict", "partial", "tensor", "dtype", "Resize", 3)),
        {"type": "float", "name": "nan"},
        {"type": "tensor", "dtype": "uint8", "values": [300, None]},
        {"type": "dict", "items": [[[], 1]]},
    ]
    words = [word.encode() for word in (*_TEXT, "&a ", "*a", "!!set ", "<<: ", "? ", "[" * 5000)]
    path, dump = tmp_path / f"config{suffix}", json.dumps if suffix == ".json" else yaml.safe_dump

    def changed(rand, value):
        if not (isinstance(value, dict | list) and value) or rand.random() < 0.1:
            return rand.choice(values)
        value = value.copy()
        key = rand.choice([*value] if isinstance(value, dict) else range(len(value)))
        value[key] = changed(rand, value[key])
        return value

    def attempt(rand, seed):
        config = rand.choice(configs)
        text = dump(changed(rand, config) if seed % 2 else config).encode()
        path.write_bytes(text if seed % 2 else mutated(rand, text, words))
        with only_own_errors(ValueError, path, (seed, path.read_bytes()[:600])) as refusals:
            assert repr(ca.from_dict(path))
        return refusals

    fuzz(600, attempt)


_RECORDS = {
    "rows.jsonl": '{"path": "a.mp4", "start": 0.5, "end": 1.5, "label": ["run", "sit"]}\n'
    '{"path": "a.mp4", "start": 0, "end": 2, "label": ["sit"], "caption": "She sits."}\n',
    "rows.csv": 'path,start,end,label,caption\na.mp4,0:00:01.5,2,run,"A, b."\na.mp4,0,1,sit,\n',
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", _RECORDS)
def test_tables_of_records(tmp_path, name):
    path, words = tmp_path / name, [*_TEXT, "null", "true", "[]", "{}", "NaN", "[" * 5000, ":"]
    (tmp_path / "a.mp4").touch()

    def attempt(rand, seed):
        path.write_bytes(mutated(rand, _RECORDS[name].encode(), [word.encode() for word in words]))
        with only_own_errors(ValueError, "", (seed, path.read_bytes()[:600])) as refusals:
            assert len(ca.VideoDataset.from_records(path, label="label")) > 0
        return refusals

    fuzz(500, attempt)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compact_cache_entries(tmp_path):
    source, cache = (
        write_video(tmp_path / "a.mp4", 6, (32, 32)),
        ca.DecodedCache(tmp_path / "c", 16, compact=True),
    )
    wanted, entry = cache.open(source).spec, cache.entry(source)
    whole, words = entry.read_bytes(), [struct.pack(">I", number) for number in _NUMBERS]

    def attempt(rand, seed):
        entry.write_bytes(mutated(rand, whole, words))
        with only_own_errors(ValueError | ca.ReadError, "", seed) as refusals:
            inode, clip = entry.stat().st_ino, cache.open(source)
            assert clip.read().shape == (len(clip), 3, *wanted.size)
            return entry.stat().st_ino != inode  # a refused entry is made again
        return refusals

    fuzz(100, attempt)


@pytest.mark.parametrize("fault", [lambda: int("list.txt"), lambda: ca.Resize(-1), lambda: [][0]])
def test_a_stray_or_nameless_error_would_show(fault):
    with (
        pytest.raises(AssertionError, match="Error for it"),
        only_own_errors(ValueError, "list.txt", "it"),
    ):
        fault()
