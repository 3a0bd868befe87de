"""Using an fsspec file system from any thread or worker, and telling its failures apart."""

from __future__ import annotations

import asyncio
import copy
import hashlib
import os
import posixpath
import struct
import tarfile
import threading
import time
import weakref
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from fsspec import AbstractFileSystem
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.tar import TarFileSystem
from fsspec.implementations.zip import ZipFileSystem
from fsspec.spec import AbstractBufferedFile

from clipaug.io.files import MissingFile, ReadError, Stamp
from clipaug.process import is_worker

_Result = TypeVar("_Result")

#: The seconds before each further try, when a request has failed.
RETRY_PAUSES = (0.1, 0.5, 2.5)
BLOCK_BYTES = 1 << 16

# What a file system may report that changes with a file's contents, the surest first.
_VERSION_KEYS = (
    *("ETag", "etag", "CRC", "blob_id", "sha", "Content-MD5", "Digest"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "updated", "modify", "created"),
)
_ZIP_HEADER = struct.Struct("<4s22xHH")
_ARCHIVES = {"zip": ZipFileSystem, "tar": TarFileSystem}


def stamp_from(info: Mapping[str, Any], size: int) -> Stamp:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), "")
    digest = hashlib.sha256(str(version).encode(errors="replace")).digest()
    return Stamp(size, int.from_bytes(digest[:8], "big"), 0, 0)


def _is_lost_connection(cause: BaseException | None) -> bool:
    if (status := getattr(cause, "status", None)) is not None:
        return status not in (404, 410)
    is_os_error = isinstance(cause, OSError | asyncio.TimeoutError)
    is_os_error &= not isinstance(cause, FileNotFoundError | ReadError)
    return is_os_error or type(cause).__module__.startswith("aiohttp")


def _fault_of_file(name: str, error: Exception) -> ReadError | None:
    """The error to raise if the file is to blame.

    fsspec calls a file missing when its server does not answer, and zipfile calls it no zip file.
    Only their causes tell.
    """
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        if not _is_lost_connection(error.__cause__):
            return MissingFile(f"{name}: no such file or folder.")
    elif isinstance(error, IsADirectoryError):
        return ReadError(f"{name}: names a folder where a file is needed.")
    elif isinstance(error, zipfile.BadZipFile | tarfile.TarError | zlib.error) and not (
        _is_lost_connection(error.__context__)
    ):
        return ReadError(f"{name}: its archive is damaged: {error}.")
    return None


def retried(name: str, request: Callable[[], _Result]) -> _Result:
    """The result of `request`. Any failure that is not surely the file's is tried again."""
    for pause in (*RETRY_PAUSES, None):
        try:
            return request()
        except (ReadError, MemoryError, ImportError, TypeError):
            raise
        except Exception as error:  # each file system has errors of its own
            if fault := _fault_of_file(name, error):
                raise fault from None
            failure = error.__cause__ or error
        if pause is not None:
            time.sleep(pause)
    raise ConnectionError(
        f"{name}: could not be fetched in {len(RETRY_PAUSES) + 1} tries, though the file itself "
        f"may be good. The last gave {type(failure).__name__}: {failure}"
    ) from failure


class Access:
    """One process's use of a file system."""

    def __init__(self, filesystem: AbstractFileSystem, may_be_inherited: bool) -> None:
        # A forked worker must not share its parent's connections, or its position in an archive.
        self._copy = _reopened(filesystem) if may_be_inherited else None
        self._given = weakref.ref(filesystem)
        inner = filesystem
        while isinstance(getattr(inner, "fs", None), AbstractFileSystem):
            inner = inner.fs
        self.lock: AbstractContextManager[Any] = (
            nullcontext() if inner.async_impl else threading.RLock()
        )

    @property
    def filesystem(self) -> Any:
        return self._given() if self._copy is None else self._copy

    def info(self, path: str) -> Mapping[str, Any]:
        with self.lock:
            return dict(self.filesystem.info(path))

    def read(self, path: str, start: int, end: int) -> bytes:
        """A range of a file, or else all of it, if that is all that can be had."""
        with self.lock:
            if not isinstance(self.filesystem, ZipFileSystem | TarFileSystem):
                return bytes(self.filesystem.cat_file(path, start=start, end=end))
            if (offset := self._offset_in_archive(path)) is None:
                return self.read_whole(path)
            return self._from_archive(offset + start, offset + end)

    def read_whole(self, path: str) -> bytes:
        with self.lock:
            return bytes(self.filesystem.cat_file(path))

    def _offset_in_archive(self, path: str) -> int | None:
        """Where a member's bytes lie as they are. The archives' own seeks read all before them."""
        info = self.filesystem.info(path)
        if isinstance(self.filesystem, TarFileSystem):
            return None if info["linkname"] else int(self.filesystem.index[info["name"]][1])
        if info["compress_type"] != zipfile.ZIP_STORED or info["flag_bits"] & 1:  # or encrypted
            return None
        start = int(info["header_offset"])
        header = self._from_archive(start, start + _ZIP_HEADER.size)
        signature, *lengths = _ZIP_HEADER.unpack(header)
        if signature != b"PK\3\4":
            raise zipfile.BadZipFile("this member has no header")
        return start + _ZIP_HEADER.size + int(sum(lengths))

    def _from_archive(self, start: int, end: int) -> bytes:
        file = self.filesystem.fo
        if isinstance(file, AbstractBufferedFile):  # which would read megabytes ahead
            return bytes(file.fs.cat_file(file.path, start=start, end=end))
        file.seek(start)
        return bytes(file.read(end - start))

    def entries(self, folder: str) -> list[Mapping[str, Any]]:
        """What the file system reports of each file and folder in `folder`."""
        with self.lock:
            own = self.filesystem.info(folder)["name"].rstrip("/")
            if isinstance(self.filesystem, AbstractArchiveFileSystem):
                return self._archive_folders.get(own, [])
            found = self.filesystem.ls(folder, detail=True)
        return [info for info in found if info["name"].rstrip("/") != own]

    @cached_property
    def _archive_folders(self) -> dict[str, list[Mapping[str, Any]]]:
        """An archive's own `ls` goes through all its members for each folder."""
        folders: dict[str, list[Mapping[str, Any]]] = {}
        for name, info in self.filesystem.dir_cache.items():
            folders.setdefault(posixpath.dirname(name), []).append(info)
        return folders

    def glob(self, pattern: str) -> list[str]:
        with self.lock:
            return list(self.filesystem.glob(pattern))


def _reopened(filesystem: AbstractFileSystem) -> Any:
    try:
        return copy.deepcopy(filesystem)  # fsspec makes it anew from its arguments
    except TypeError as error:
        raise TypeError(
            f"A worker cannot open this {type(filesystem).__name__} for itself ({error}). Make it "
            "from a path or a URL, not from an open file."
        ) from None


# By the process and the file system's id. Dropping a parent's would close its connections.
_accesses: dict[tuple[int, int], Access] = {}


def access(filesystem: AbstractFileSystem, is_new: bool = False) -> Access:
    """`is_new` says that this process made `filesystem`."""
    key = os.getpid(), id(filesystem)
    if key not in _accesses:
        _accesses.setdefault(key, Access(filesystem, is_worker() and not is_new))
        weakref.finalize(filesystem, _accesses.pop, key, None)
    return _accesses[key]


def archive(kind: str, path: str, filesystem: AbstractFileSystem | None) -> AbstractFileSystem:
    """The zip or tar file at `path`, which is local if `filesystem` is None."""
    stamp = None if filesystem else Stamp.of(path)
    return _opened_archive(kind, path, filesystem, stamp, os.getpid())


@lru_cache(maxsize=32)
def _opened_archive(
    kind: str, path: str, filesystem: AbstractFileSystem | None, stamp: Stamp | None, process: int
) -> AbstractFileSystem:
    outer = access(filesystem or LocalFileSystem())
    with outer.lock:
        file = outer.filesystem.open(path, block_size=BLOCK_BYTES)
        opened = _ARCHIVES[kind](file, skip_instance_cache=True)
    access(opened, is_new=True)
    return opened


def location(filesystem: Any, path: str) -> str:
    """A name for a file that is the same in every run, and holds no credentials."""
    if isinstance(filesystem, DirFileSystem):
        return location(filesystem.fs, posixpath.join(filesystem.path, path))
    name = str(filesystem.unstrip_protocol(filesystem._strip_protocol(path)))
    if not isinstance(filesystem, AbstractArchiveFileSystem):
        return name
    file = getattr(filesystem, "of", filesystem.fo)
    if hasattr(file, "fs"):
        return f"{name}::{location(file.fs, file.path)}"
    return f"{name}::{getattr(file, 'name', '')}"
