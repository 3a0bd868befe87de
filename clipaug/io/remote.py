"""A file on an fsspec file system or in an archive, of which only the ranges needed are fetched."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from fsspec.implementations.local import LocalFileSystem
from typing_extensions import Buffer

from clipaug.io import filesystems, restore_clip
from clipaug.io.files import MissingFile, Stamp, VirtualFile, changed_error
from clipaug.io.filesystems import BLOCK_BYTES, Access, retried, stamp_from
from clipaug.io.folders import is_frame_name
from clipaug.io.paths import IN_ARCHIVE, own_name

_MOST_REQUEST_BLOCKS = 128  # 8 MB
_MOST_KEPT_BLOCKS = 512  # 32 MB

# By their file, its stamp and their number, oldest first. Every access is one dict operation.
_blocks: dict[Hashable, bytes] = {}


class RemoteFile(VirtualFile):
    """A file or a folder. `path` is on `filesystem`, or is `zip://member::archive` or the like."""

    def __init__(self, path: str, filesystem: Any, info: Mapping[str, Any] | None = None) -> None:
        self.name, self.filesystem, self._info = path, filesystem, info
        self.key = path, hash(filesystem)
        #: Its contents, if they could not be fetched in ranges.
        self.whole: bytes | None = None

    def _place(self) -> tuple[Any, str]:
        """The file system that holds it, and its path there."""
        if not (chain := IN_ARCHIVE.fullmatch(self.name)):
            return self.filesystem, self.name
        kind, member, archive = chain.groups()
        return filesystems.archive(kind, archive, self.filesystem), member

    def _request(self, method: Any, *arguments: Any) -> Any:
        """Calls a method of `Access` on its path."""

        def request() -> Any:
            filesystem, path = self._place()
            return method(filesystems.access(filesystem), path, *arguments)

        return retried(self.name, request)

    @property
    def info(self) -> Mapping[str, Any]:
        if self._info is None:
            self._info = self._request(Access.info)
        return self._info

    @property
    def is_folder(self) -> bool:
        return bool(self.info["type"] == "directory")

    @property
    def location(self) -> str:
        chain = IN_ARCHIVE.fullmatch(self.name)
        outer, path = self.filesystem or LocalFileSystem(), chain[3] if chain else self.name
        where = filesystems.location(outer, path)
        return f"{chain[1]}://{chain[2]}::{where}" if chain else where

    def _renamed(self, path: str) -> str:
        """The name of another file in the same archive or file system."""
        chain = IN_ARCHIVE.fullmatch(self.name)
        return f"{chain[1]}://{path}::{chain[3]}" if chain else path

    def entries(self) -> dict[str, RemoteFile]:
        folder = chain[2] if (chain := IN_ARCHIVE.fullmatch(self.name)) else self.name
        infos = self._request(Access.entries)
        named = {posixpath.basename(info["name"].rstrip("/")): info for info in infos}
        return {
            name: RemoteFile(self._renamed(posixpath.join(folder, name)), self.filesystem, info)
            for name, info in named.items()
        }

    def matches(self) -> dict[str, RemoteFile]:
        paths = self._request(Access.glob)
        return {path: RemoteFile(self._renamed(path), self.filesystem) for path in paths}

    def _stamp_from(self, info: Mapping[str, Any]) -> Stamp:
        if info["size"] is None and self.whole is None:  # as from some web servers
            self.whole = self._request(Access.read_whole)
        return stamp_from(info, len(self.whole or b"") if info["size"] is None else info["size"])

    @property
    def first_stamp(self) -> Stamp:
        return self._stamp_from(self.info)

    def stamp(self) -> Stamp | None:
        try:
            return self._stamp_from(self._request(Access.info))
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

        return bytes(self._request(read)) if self.whole is None else self.whole[start:end]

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
