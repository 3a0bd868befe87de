"""The members of zip and tar files, read where they lie."""

from __future__ import annotations

import fnmatch
import io
import posixpath
import struct
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.tar import TarFileSystem
from fsspec.implementations.zip import ZipFileSystem
from fsspec.spec import AbstractBufferedFile
from fsspec.utils import infer_compression

from clipaug.io.files import ReadError, Stamp, is_system_error
from clipaug.io.filesystems import Access, FetchError, is_from_network, stamp_from

if TYPE_CHECKING:
    from clipaug.io.remote import RemoteFile

KINDS = ZipFileSystem, TarFileSystem
_ZIP_HEADER = struct.Struct("<4s22xHH")


@contextmanager
def _as_damage(name: str) -> Iterator[None]:
    """Each kind of archive and of compression has errors of its own for damage."""
    try:
        yield
    except (ReadError, FileNotFoundError):
        raise
    except Exception as error:
        if isinstance(error.__context__, FetchError):  # which zipfile calls no zip file
            raise error.__context__ from None
        if is_system_error(error) or is_from_network(error):
            raise
        raise ReadError(f"{name}: its archive is damaged or not supported: {error}.") from None


def opened(kind: str, file: RemoteFile) -> Any:
    """`file` as a file system. It holds no descriptor, so any number of them can be kept."""
    with _as_damage(file.name):
        if kind == "zip":
            return ZipFileSystem(file.open())
        return TarFileSystem(file.open(), compression=infer_compression(file.name))


class ArchiveAccess(Access):
    """`outer` is the archive's own file, if it is read in ranges."""

    def __init__(self, filesystem: Any, copy: Any, outer: RemoteFile | None) -> None:
        super().__init__(filesystem, copy)
        self._outer, self._offsets = outer, dict[str, int | None]()
        self.filesystem.info("")  # which lists the members
        file = getattr(self.filesystem, "of", self.filesystem.fo)
        # A tar member has no checksum, and often no time, so the archive's version stands for it.
        self._version: object = uuid.uuid4()
        if outer is not None:
            self._version = outer.first_stamp
        elif hasattr(file, "fs"):
            self._version = stamp_from(info := file.fs.info(file.path), info["size"])
        elif isinstance(name := getattr(file, "name", None), str) and (stamp := Stamp.of(name)):
            self._version = stamp[:2]
        self._is_local = isinstance(getattr(file, "fs", LocalFileSystem()), LocalFileSystem)

    def _member(self, path: str) -> str:
        """Archives that were made of `.` have that before each name."""
        name, members = self.filesystem._strip_protocol(path), self.filesystem.dir_cache
        dotted = posixpath.join(".", name).rstrip("/")
        return str(dotted if name not in members and dotted in members else name)

    def info(self, path: str) -> Mapping[str, Any]:
        info = super().info(self._member(path))
        return info if "CRC" in info else {**info, "ETag": (self._version, info.get("mtime"))}

    def has_changed(self) -> bool:
        return self._outer is not None and self._outer.first_stamp.differs(self._outer.stamp())

    def read(self, path: str, start: int, end: int) -> bytes:
        # A remote file system has errors of its own, which are to be tried again.
        with self.lock, _as_damage(path) if self._is_local else nullcontext():
            if path not in self._offsets:
                self._offsets[path] = self._offset(self.info(path))
            if (offset := self._offsets[path]) is None:
                return self.read_whole(path)
            return self._bytes(offset + start, offset + end)

    def read_whole(self, path: str) -> bytes:
        return super().read_whole(self._member(path))

    def _offset(self, info: Mapping[str, Any]) -> int | None:
        """Where a member's bytes lie as they are. The archives' own seeks read all before them."""
        if isinstance(self.filesystem, TarFileSystem):
            return None if info["linkname"] else int(self.filesystem.index[info["name"]][1])
        if info["compress_type"] != zipfile.ZIP_STORED or info["flag_bits"] & 1:  # or encrypted
            return None
        start = int(info["header_offset"])
        signature, *lengths = _ZIP_HEADER.unpack(self._bytes(start, start + _ZIP_HEADER.size))
        if signature != b"PK\3\4":
            raise zipfile.BadZipFile("this member has no header")
        return start + _ZIP_HEADER.size + int(sum(lengths))

    def _bytes(self, start: int, end: int) -> bytes:
        file = self.filesystem.fo
        if self._outer and isinstance(file, AbstractBufferedFile | io.BufferedReader):
            if not 0 <= start <= end <= self._outer.first_stamp.size:
                raise zipfile.BadZipFile("it is cut short")
            return self._outer.fetch(start, end)  # `file` would read ahead
        file.seek(start)
        if len(data := bytes(file.read(end - start))) < end - start:
            raise zipfile.BadZipFile("it is cut short")
        return data

    def entries(self, folder: str) -> list[Mapping[str, Any]]:
        return [self.info(name) for name in self._folders.get(self.info(folder)["name"], ())]

    def glob(self, pattern: str) -> list[str]:
        folder, name = posixpath.split(pattern)
        if (members := self._folders.get(self._member(folder))) is None:
            return super().glob(pattern)
        return [each for each in members if fnmatch.fnmatchcase(posixpath.basename(each), name)]

    @cached_property
    def _folders(self) -> dict[str, list[str]]:
        """An archive's own `ls` and `glob` go through all its members each time."""
        folders: dict[str, list[str]] = {}
        for name in self.filesystem.dir_cache:
            folders.setdefault(posixpath.dirname(name), []).append(name)
        return folders
