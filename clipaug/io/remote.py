"""A file on an fsspec file system or in an archive, of which only the ranges needed are fetched."""

from __future__ import annotations

import io
import itertools
import os
import posixpath
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar, cast

from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile
from typing_extensions import Buffer

from clipaug.io import archives, filesystems, restore_clip
from clipaug.io.files import MissingFile, Stamp, VirtualFile, changed_error
from clipaug.io.filesystems import Access, reopened, retried, stamp_from
from clipaug.io.folders import is_frame_name
from clipaug.io.paths import IN_ARCHIVE, own_name
from clipaug.io.recent import oldest_beyond
from clipaug.process import is_worker

_Result = TypeVar("_Result")

BLOCK_BYTES = 1 << 16
_MOST_REQUEST_BLOCKS = 128  # 8 MB
_MOST_KEPT_BLOCKS = 512  # 32 MB
_MOST_ARCHIVES, _MOST_MEMBERS = 4096, 300_000
_LOCAL = LocalFileSystem()

# These have their oldest entry first, and every access is one dict operation.
_blocks: dict[Hashable, bytes] = {}  # by their file, its stamp and their number
_archives: dict[Hashable, Any] = {}  # those that paths name, by their file and its stamp
# By the process and the file system's id. Dropping a parent's would close its connections.
_accesses: dict[tuple[int, int], Access] = {}
# By a file system's id, which a later one may have too.
_serials: dict[int, int] = {}
_next_serial = itertools.count().__next__


def _serial(filesystem: Any) -> int:
    if id(filesystem) not in _serials:
        _serials.setdefault(id(filesystem), _next_serial())
        weakref.finalize(filesystem, _serials.pop, id(filesystem), None)
    return _serials[id(filesystem)]


def _access(filesystem: Any, outer: RemoteFile | None = None) -> Access:
    """`outer` is the file of an archive that this process has just opened itself."""
    key = os.getpid(), id(filesystem)
    if key not in _accesses:
        copy = reopened(filesystem) if is_worker() and outer is None else None
        made = Access(filesystem, copy)
        if isinstance(filesystem, archives.KINDS):
            if isinstance(file := made.filesystem.fo, AbstractBufferedFile):
                outer = RemoteFile(file.path, file.fs)
            made = archives.ArchiveAccess(filesystem, copy, outer)
        _accesses.setdefault(key, made)
        weakref.finalize(filesystem, _accesses.pop, key, None)
    return _accesses[key]


def _archive(kind: str, file: RemoteFile) -> Any:
    key = os.getpid(), kind, file.key, file.first_stamp
    if (archive := _archives.pop(key, None)) is not None:
        return _archives.setdefault(key, archive)
    archive = archives.opened(kind, file)
    _access(archive, file)
    _archives[key] = archive
    dropped = oldest_beyond(_archives, _MOST_ARCHIVES, lambda a: len(a.dir_cache), _MOST_MEMBERS)
    for old in set(dropped) - {key}:
        _archives.pop(old, None)
    return archive


class RemoteFile(VirtualFile):
    """A file or a folder. `path` is on `filesystem`, or is `zip://member::archive` or the like."""

    def __init__(self, path: str, filesystem: Any) -> None:
        self.name, self.filesystem = path, filesystem
        self.key = path, _serial(filesystem or _LOCAL)
        #: Its contents, if they could not be fetched in ranges.
        self.whole: bytes | None = None
        self._chain = IN_ARCHIVE.fullmatch(path)
        self._path = self._chain[2] if self._chain else path
        self._info: Mapping[str, Any] | None = None
        self._archive: tuple[int, Any] = 0, None  # with the process that opened it

    def _holder(self) -> Any:
        """The file system that `_path` is on."""
        if not self._chain:
            return self.filesystem
        if self._archive[0] != os.getpid():
            file = RemoteFile(self._chain[3], self.filesystem or _LOCAL)
            self._archive = os.getpid(), _archive(self._chain[1], file)
        return self._archive[1]

    def _request(self, request: Callable[[Access, str], _Result]) -> _Result:
        return retried(self.name, lambda: request(_access(self._holder()), self._path))

    def _fresh_info(self) -> Mapping[str, Any]:
        return self._request(lambda access, path: access.info(path))

    @property
    def info(self) -> Mapping[str, Any]:
        if self._info is None:
            self._info = self._fresh_info()
        return self._info

    @property
    def is_folder(self) -> bool:
        return bool(self.info["type"] == "directory")

    @property
    def location(self) -> str:
        chain = self._chain
        where = filesystems.location(self.filesystem or _LOCAL, chain[3] if chain else self.name)
        return f"{chain[1]}://{chain[2]}::{where}" if chain else where

    def _sibling(self, path: str, info: Mapping[str, Any] | None = None) -> RemoteFile:
        """Another file in the same archive or file system."""
        chain = self._chain
        file = RemoteFile(f"{chain[1]}://{path}::{chain[3]}" if chain else path, self.filesystem)
        file._info, file._archive = info, self._archive
        return file

    def entries(self) -> dict[str, RemoteFile]:
        infos = self._request(lambda access, path: access.entries(path))
        named = {posixpath.basename(info["name"].rstrip("/")): info for info in infos}
        return {
            name: self._sibling(posixpath.join(self._path, name), info)
            for name, info in named.items()
        }

    def matches(self) -> dict[str, RemoteFile]:
        paths = self._request(lambda access, path: access.glob(path))
        return {path: self._sibling(path) for path in paths}

    def _stamp_from(self, info: Mapping[str, Any]) -> Stamp:
        if info["size"] is None and self.whole is None:  # as from some web servers
            self.whole = self._request(lambda access, path: access.read_whole(path))
        return stamp_from(info, len(self.whole or b"") if info["size"] is None else info["size"])

    @property
    def first_stamp(self) -> Stamp:
        return self._stamp_from(self.info)

    def stamp(self) -> Stamp | None:
        if self._request(lambda access, _: access.has_changed()):
            raise changed_error(self.name)
        try:
            return self._stamp_from(self._fresh_info())
        except MissingFile:
            return None

    def open(self) -> BinaryIO:
        reader = RangeReader(self, is_all_needed=is_frame_name(own_name(self.name)))
        return cast(BinaryIO, io.BufferedReader(reader))

    def fetch(self, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end`, in one request."""
        stamp = self.first_stamp

        def read(access: Access, path: str) -> bytes:
            data = access.read(path, start, end)
            if len(data) == stamp.size != end - start:  # a server may ignore the range
                self.whole = data
                return data[start:end]
            if len(data) != end - start:
                if stamp_from(info := access.info(path), info["size"]) != stamp:
                    raise changed_error(self.name)
                raise OSError(f"{len(data):,} bytes came in place of {end - start:,}")
            return data

        return self._request(read) if self.whole is None else self.whole[start:end]

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_clip, ("remote", {"path": self.name, "filesystem": self.filesystem})


class RangeReader(io.RawIOBase):
    """Reads a remote file in blocks. The further a read goes on, the more it fetches ahead."""

    def __init__(self, file: RemoteFile, is_all_needed: bool = False) -> None:
        self._file, self._stamp, self._position = file, file.first_stamp, 0
        self._expected = self._last_fetched = range(0)
        if is_all_needed:
            self.expect(0, self._stamp.size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max((0, self._position, self._stamp.size)[whence] + offset, 0)
        return self._position

    def expect(self, start: int, end: int) -> None:
        """Says that these bytes will be read, so that one request can fetch them all."""
        self._expected = range(start // BLOCK_BYTES, end // BLOCK_BYTES + 1)

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer).cast("B")
        if self._position >= self._stamp.size or not target:
            return 0
        number, offset = divmod(self._position, BLOCK_BYTES)
        wanted = (offset + len(target) - 1) // BLOCK_BYTES + 1
        data = self._block(number, wanted)[offset : offset + len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _key(self, number: int) -> Hashable:
        return self._file.key, self._stamp, number

    def _block(self, number: int, wanted: int) -> bytes:
        if (block := _blocks.get(self._key(number))) is not None:
            return block
        if number in self._expected:
            wanted = max(wanted, self._expected.stop - number)
        elif number == self._last_fetched.stop and number - 1 not in self._expected:
            wanted = max(wanted, 2 * len(self._last_fetched))
        stop = number + min(wanted, _MOST_REQUEST_BLOCKS)
        stop = next((at for at in range(number + 1, stop) if self._key(at) in _blocks), stop)
        data = self._file.fetch(number * BLOCK_BYTES, min(stop * BLOCK_BYTES, self._stamp.size))
        self._last_fetched = range(number, stop)
        for at, start in enumerate(range(0, len(data), BLOCK_BYTES), number):
            _blocks[self._key(at)] = data[start : start + BLOCK_BYTES]
        for oldest in list(_blocks)[:-_MOST_KEPT_BLOCKS]:
            _blocks.pop(oldest, None)
        return data[:BLOCK_BYTES]


class ReaderForFFmpeg(RangeReader):
    """Holds a failure back for `raising`. FFmpeg would take it for damage, or for the end."""

    _failure: BaseException | None = None

    def readinto(self, buffer: Buffer) -> int:
        if self._failure is None:
            try:
                return super().readinto(buffer)
            except BaseException as error:
                self._failure = error
        return 0

    @contextmanager
    def raising(self) -> Iterator[None]:
        """If a read has failed in the block, raises that in place of whatever came of it."""
        try:
            yield
        except Exception:
            if self._failure is None:
                raise
        if self._failure is not None:
            raise self._failure from self._failure.__cause__
