"""Videos in archives and on fsspec file systems, with a web server on loopback."""

import io
import itertools
import os
import pickle
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
import torch
from fsspec.implementations.dirfs import DirFileSystem
from torch.utils.data import DataLoader

import clipaug as ca
from clipaug.io import filesystems
from tests.support.servers import serving
from tests.support.videos import decode_all, moving_frames, write_frames, write_video

HTTP = fsspec.filesystem("http")
NAMES = ["run/a.mp4", "run/b.mkv", "sit/c.mp4", "sit/d"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder of classes, and the same in archives. `long.mp4` is 3 MB, with many keyframes."""
    folder = tmp_path_factory.mktemp("files")
    for seed, name in enumerate(NAMES[:3]):
        write_video(folder / "videos" / name, seed=seed, options={"qp": "0", "g": "6"})
    write_frames(folder / "videos/sit/d", 24, name="{}.png")
    np.save(folder / "videos/e.npy", moving_frames(200))
    noise = np.random.default_rng(0).integers(256, size=(160, 96, 128, 3), dtype=np.uint8)
    options = {"qp": "0", "g": "4", "preset": "ultrafast"}
    write_video(folder / "videos/long.mp4", frames=noise, options=options)
    members = {p: str(p.relative_to(folder / "videos")) for p in folder.rglob("*.*")}
    for name, compression in (
        ("a.zip", zipfile.ZIP_STORED),
        ("deflated.zip", zipfile.ZIP_DEFLATED),
    ):
        with zipfile.ZipFile(folder / name, "w", compression) as archive:
            for path, member in members.items():
                archive.write(path, member)
    for name, mode in (("a.tar", "w"), ("a.tar.gz", "w:gz")):
        with tarfile.open(folder / name, mode) as archive:
            for path, member in members.items():
                archive.add(path, member)
    return folder


@pytest.fixture
def server(files, monkeypatch):
    monkeypatch.setattr(filesystems, "RETRY_PAUSES", (0, 0, 0))
    with serving(files) as server:
        yield server


def filesystem_of(kind, files, server):
    if kind == "http":
        return DirFileSystem(f"{server.url}/videos", HTTP)
    if kind == "local":
        return DirFileSystem(str(files / "videos"), fsspec.filesystem("file"))
    if kind == "zip in memory":
        return fsspec.filesystem("zip", fo=io.BytesIO((files / "a.zip").read_bytes()))
    name, _, served = kind.partition(" ")
    place = f"{server.url}/{name}" if served else str(files / name)
    return fsspec.filesystem("zip" if "zip" in name else "tar", fo=place)


KINDS = ["a.zip", "deflated.zip", "a.tar", "a.tar.gz", "a.zip served", "zip in memory", "local"]


@pytest.mark.parametrize("kind", [*KINDS, "http"])
def test_each_source_equals_the_local_one(files, server, kind):
    filesystem = filesystem_of(kind, files, server)
    folders = [] if kind == "http" else ["sit/d", "sit/d/*.png"]
    for name in [*NAMES[:3], "e.npy", "sit/d/3.png", *folders]:
        clip, local = ca.open(name, filesystem=filesystem), ca.open(files / "videos" / name)
        assert (clip.spec, clip.fps) == (local.spec, local.fps)
        assert torch.equal(clip.read([-1, 0]), local.read([-1, 0]))
        assert torch.equal(pickle.loads(pickle.dumps(clip)).read(), local.read())
    with pytest.raises(ca.ReadError, match=r"none\.mp4: no such file"):
        ca.open("none.mp4", filesystem=filesystem)


def test_members_by_their_paths(files, server, monkeypatch):
    monkeypatch.chdir(files)
    wanted = decode_all(files / "videos/run/a.mp4")
    for path in ("zip://run/a.mp4::a.zip", f"tar://run/a.mp4::file://{files}/a.tar"):
        assert torch.equal(ca.open(path).read(), wanted)
    assert len(ca.open("zip://sit/d::deflated.zip")) == 24
    remote = f"zip://run/a.mp4::{server.url}/a.zip"
    for path in (remote, f"{server.url}/videos/run/a.mp4"):
        with pytest.raises(ca.ReadError, match=r"is a URL.*filesystem="):
            ca.open(path)
    assert not server.requests
    assert torch.equal(ca.open(remote, filesystem=HTTP).read(), wanted)
    with pytest.raises(ca.ReadError, match="archive is damaged"):
        ca.open("zip://run/a.mp4::videos/e.npy")
    with pytest.raises(TypeError, match="must be an fsspec file system"):
        ca.open("a.mp4", filesystem="s3")


@pytest.mark.parametrize("path", ["{}/videos/NAME", "zip://NAME::{}/a.zip"])
@pytest.mark.parametrize("name", ["long.mp4", "e.npy"])
def test_only_what_is_needed_is_fetched(files, server, path, name):
    clip = ca.open(path.replace("NAME", name).format(server.url), filesystem=HTTP)
    assert torch.equal(clip[100:108].read(), ca.open(files / "videos" / name)[100:108].read())
    assert server.sent < (files / "videos" / name).stat().st_size / 4
    assert server.requests < 16


def test_a_long_read_takes_few_requests(files, server):
    clip = ca.open(f"{server.url}/videos/long.mp4", filesystem=HTTP)
    before = server.requests
    assert torch.equal(clip.read(), decode_all(files / "videos/long.mp4"))
    assert server.requests - before <= 3


@pytest.mark.parametrize("lacking", ["sends_ranges", "sends_sizes"])
def test_a_simple_server(files, server, lacking):
    setattr(server, lacking, False)
    clip = ca.open(f"{server.url}/videos/long.mp4", filesystem=HTTP)
    assert torch.equal(clip.read([5, 150]), ca.open(files / "videos/long.mp4").read([5, 150]))
    assert server.requests < 10


@pytest.mark.parametrize("fault", ["drop", "cut", 503])
def test_a_failed_request_is_tried_again(files, server, fault):
    turns = itertools.cycle([fault, fault, None])
    server.fault = lambda method: next(turns)
    clip = ca.open(f"{server.url}/videos/long.mp4", filesystem=HTTP)
    assert torch.equal(clip.read([5, 150]), ca.open(files / "videos/long.mp4").read([5, 150]))


@pytest.mark.parametrize("fault", ["drop", "cut", 503, 403])
@pytest.mark.parametrize(
    "path",
    [
        "{}/videos/long.mp4",
        "{}/videos/run/b.mkv",
        "{}/videos/sit/d/1.png",
        "zip://long.mp4::{}/a.zip",
    ],
)
def test_a_lost_connection_is_never_taken_for_damage(files, monkeypatch, capfd, path, fault):
    """The server fails from each request on in turn, until there are enough for the whole read."""
    monkeypatch.setattr(filesystems, "RETRY_PAUSES", (0, 0, 0))
    aug = ca.UniformTemporalSubsample(2)
    local = path.format(files)
    for good in range(30):
        with serving(files) as server:
            server.fault = lambda method, good=good: fault if server.requests > good else None
            dataset = ca.VideoDataset(
                [path.format(server.url)], filesystem=HTTP, transform=aug, skip_bad=True
            )
            try:
                assert torch.equal(dataset[0][0], aug(ca.open(local)))
                break
            except ConnectionError as error:
                assert "could not be fetched in 4 tries" in str(error)  # noqa: PT017
            server.fault = lambda method: None
            assert torch.equal(dataset[0][0], aug(ca.open(local)))
    assert 0 < good < 29
    assert not capfd.readouterr().err


def test_a_remote_file_that_is_damaged_or_replaced(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    (tmp_path / "cut.mp4").write_bytes(path.read_bytes()[:-500])
    with serving(tmp_path) as server:
        with pytest.raises(ca.ReadError, match=r"cut\.mp4: .*cut short"):
            ca.open(f"{server.url}/cut.mp4", filesystem=HTTP)
        held = ca.open(f"{server.url}/a.mp4", filesystem=HTTP)
        write_video(path, 30, seed=1)
        with pytest.raises(ca.ReadError, match="has changed"):
            held.read()
        assert torch.equal(ca.open(held.name, filesystem=HTTP).read(), decode_all(path))


@pytest.mark.parametrize(
    ("kind", "start"),
    [*((kind, "fork") for kind in ("a.zip", "a.tar", "a.zip served", "http")), ("a.zip", "spawn")],
)
def test_workers_after_the_parent_has_read(files, server, kind, start):
    names = [*NAMES[:3], "long.mp4"] * 4
    aug = ca.Compose([ca.CenterTemporalCrop(6), ca.CenterCrop(32)])
    dataset = ca.VideoDataset(names, filesystem=filesystem_of(kind, files, server), transform=aug)
    wanted = [aug(ca.open(files / "videos" / name)) for name in names]
    assert torch.equal(dataset[0][0], wanted[0])
    loader = DataLoader(dataset, None, num_workers=2, multiprocessing_context=start, timeout=120)
    assert all(torch.equal(clip, other) for (clip, _), other in zip(loader, wanted, strict=True))
    assert torch.equal(dataset[3][0], wanted[3])


def test_an_archive_of_an_open_file_is_refused_in_a_worker(files):
    with open(files / "a.zip", "rb") as file:
        dataset = ca.VideoDataset(NAMES, filesystem=fsspec.filesystem("zip", fo=file))
        assert len(dataset[0][0]) == 24
        with pytest.raises(TypeError, match="from a path or a URL"):
            list(DataLoader(dataset, None, num_workers=1, multiprocessing_context="fork"))


@pytest.mark.parametrize("kind", ["a.tar", "deflated.zip"])
def test_threads_share_an_archive(files, server, kind, monkeypatch):
    monkeypatch.setattr("clipaug.io.remote._MOST_KEPT_BLOCKS", 1)
    filesystem, names = filesystem_of(kind, files, server), [*NAMES, "long.mp4"] * 8
    with ThreadPoolExecutor(5) as pool:
        clips = list(pool.map(lambda name: ca.open(name, filesystem=filesystem)[20], names))
    for name, frame in zip(names, clips, strict=True):
        assert torch.equal(frame, ca.open(files / "videos" / name)[20])


@pytest.mark.parametrize("kind", ["a.zip", "a.tar", "local"])
def test_datasets_find_their_videos(files, server, kind, tmp_path):
    filesystem = filesystem_of(kind, files, server)
    (tmp_path / "list.txt").write_text("run/a 0\nrun/b 0\nsit/c 1\nsit/d 1")
    for dataset in (
        ca.VideoDataset.from_folder("", filesystem=filesystem),
        ca.VideoDataset.from_list(tmp_path / "list.txt", filesystem=filesystem),
        ca.VideoDataset.from_folder(f"zip://::{files}/a.zip"),
    ):
        assert dataset.labels.tolist() == [0, 0, 1, 1]
        for (clip, _), name in zip(dataset, NAMES, strict=True):
            assert torch.equal(clip[7], ca.open(files / "videos" / name)[7])


@pytest.mark.parametrize("compact", [False, True])
def test_a_cached_video_is_not_fetched_again(tmp_path, compact):
    path = write_video(tmp_path / "a.mp4")
    cache = ca.DecodedCache(tmp_path / "cache", 24, compact=compact)
    with serving(tmp_path) as server:
        url = f"{server.url}/a.mp4"
        dataset = ca.VideoDataset([url], filesystem=HTTP, reader=cache.open)
        assert torch.equal(dataset[0][0].read(), cache.open(path).read())
        sent = server.sent
        own = ca.DecodedCache(cache.folder, 24, compact=compact, filesystem=HTTP)
        assert torch.equal(own.open(url).read(), cache.open(path).read())
        assert server.sent == sent
        write_video(path, 12, seed=1)
        assert torch.equal(own.open(url).read(), cache.open(path).read())


def test_members_of_one_name_are_cached_apart(tmp_path):
    cache, entries = ca.DecodedCache(tmp_path / "cache", None), set()
    for seed in (0, 1):
        path = write_video(tmp_path / "a.mp4", seed=seed)
        with zipfile.ZipFile(tmp_path / f"{seed}.zip", "w") as archive:
            archive.write(path, "a.mp4")
        filesystem = fsspec.filesystem("zip", fo=str(tmp_path / f"{seed}.zip"))
        assert torch.equal(cache.open("a.mp4", filesystem=filesystem).read(), decode_all(path))
        entries |= {cache.entry("a.mp4", filesystem=filesystem)}
        entries |= {cache.entry(f"zip://a.mp4::{tmp_path}/{seed}.zip")}
    assert len(entries) == 2


def tar_of(file, **levels):
    """Arrays of one level each. As many tools do, it gives its members no time."""
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, level in levels.items():
            np.save(data := io.BytesIO(), np.full((2, 4, 4, 3), level, np.uint8))
            member = tarfile.TarInfo(f"./{name}.npy")
            member.size = data.tell()
            archive.addfile(member, io.BytesIO(data.getvalue()))
    file.seek(0)
    return file


@pytest.mark.parametrize("is_served", [False, True])
def test_an_archive_that_is_replaced(tmp_path, is_served):
    cache, held = ca.DecodedCache(tmp_path / "cache"), []
    with serving(tmp_path) as server:
        place, filesystem = (server.url, HTTP) if is_served else (tmp_path, None)
        for at, levels in enumerate([{"x": 1, "y": 2}, {"x": 3, "y": 4}, {"w": 5, "y": 6}]):
            with open(tmp_path / "new.tar", "wb") as file:
                tar_of(file, **levels)
            os.utime(tmp_path / "new.tar", (at, at))
            (tmp_path / "new.tar").replace(tmp_path / "a.tar")
            own = fsspec.filesystem("tar", fo=f"{place}/a.tar")
            for read in (ca.open, cache.open):
                clip = read(f"tar://y.npy::{place}/a.tar", filesystem=filesystem)
                assert clip[0].unique() == read("y.npy", filesystem=own)[0].unique() == levels["y"]
            held.append(ca.open(f"tar://y.npy::{place}/a.tar", filesystem=filesystem))
        with pytest.raises(ca.ReadError, match="has changed"):
            held[0].read()


def test_archives_in_memory_are_told_apart(tmp_path):
    for level in range(10):
        filesystem = fsspec.filesystem("tar", fo=tar_of(io.BytesIO(), x=level))
        for read in (ca.open, ca.DecodedCache(tmp_path).open):
            assert read("x.npy", filesystem=filesystem)[0].unique() == level


def test_many_archives_hold_no_files_and_are_listed_once(tmp_path, monkeypatch):
    for at in range(50):
        with open(tmp_path / f"{at}.tar", "wb") as file:
            tar_of(file, x=at)
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(2):
        for at in range(50):
            assert ca.open(f"tar://x.npy::{tmp_path}/{at}.tar")[0].unique() == at
        monkeypatch.delattr(tarfile.TarFile, "next", raising=False)
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tar", "deflated.zip", "a.zip"])
@pytest.mark.parametrize("damage", ["cut", "a web page", "no middle"])
def test_a_damaged_archive_is_never_taken_for_a_lost_connection(files, tmp_path, name, damage):
    whole = (files / name).read_bytes()
    third = len(whole) // 3
    data = {
        "cut": whole[:1000],
        "a web page": b"<html>" * 99,
        "no middle": whole[:99] + whole[-third:],
    }
    (tmp_path / name).write_bytes(data[damage])
    with pytest.raises(ca.ReadError):
        ca.open(f"{'zip' if 'zip' in name else 'tar'}://long.mp4::{tmp_path / name}").read()


def test_a_cache_stores_no_password(files, server, tmp_path):
    url = server.url.replace("://", "://me:sesame@") + "/videos/run/a.mp4"
    cache = ca.DecodedCache(tmp_path, 8, filesystem=HTTP)
    assert len(cache.open(url)) == 24
    assert b"sesame" not in cache.entry(url).read_bytes() + bytes(cache.entry(url))
