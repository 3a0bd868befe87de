"""Using an fsspec file system from any thread or worker, and telling its failures apart."""

from __future__ import annotations

import asyncio
import copy
import hashlib
import posixpath
import tarfile
import threading
import time
import weakref
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from fsspec import AbstractFileSystem
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.implementations.dirfs import DirFileSystem

from clipaug.io.files import MissingFile, ReadError, Stamp

_Result = TypeVar("_Result")

#: The seconds before each further try, when a request has failed.
RETRY_PAUSES = (0.1, 0.5, 2.5)

# What a file system may report that changes with a file's contents, the surest first.
_VERSION_KEYS = (
    *("ETag", "etag", "CRC", "blob_id", "sha", "Content-MD5", "Digest"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "updated", "modify", "created"),
)


class FetchError(ConnectionError):
    """A request has failed on every try."""


def stamp_from(info: Mapping[str, Any], size: int) -> Stamp:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), "")
    digest = hashlib.sha256(str(version).encode(errors="replace")).digest()
    return Stamp(size, int.from_bytes(digest[:8], "big"), 0, 0)


def is_from_network(error: BaseException | None) -> bool:
    """Whether it is one of the HTTP client's errors, many of which are no `OSError`."""
    return isinstance(error, asyncio.TimeoutError) or type(error).__module__.startswith("aiohttp")


def _is_lost_connection(cause: BaseException | None) -> bool:
    if (status := getattr(cause, "status", None)) is not None:
        return status not in (404, 410)
    is_about_file = isinstance(cause, FileNotFoundError | ReadError)
    return (isinstance(cause, OSError) and not is_about_file) or is_from_network(cause)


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
        except (ReadError, FetchError, MemoryError, ImportError, TypeError):
            raise
        except Exception as error:  # each file system has errors of its own
            if fault := _fault_of_file(name, error):
                raise fault from None
            failure = error.__cause__ or error
        if pause is not None:
            time.sleep(pause)
    raise FetchError(
        f"{name}: could not be fetched in {len(RETRY_PAUSES) + 1} tries, though the file itself "
        f"may be good. The last gave {type(failure).__name__}: {failure}"
    ) from failure


class Access:
    """One process's use of a file system. A worker uses `copy` in its place."""

    def __init__(self, filesystem: AbstractFileSystem, copy: AbstractFileSystem | None) -> None:
        self._given, self._copy = weakref.ref(filesystem), copy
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

    def has_changed(self) -> bool:
        """Whether all that it says of its files is out of date."""
        return False

    def read(self, path: str, start: int, end: int) -> bytes:
        """A range of a file, or else all of it, if that is all that can be had."""
        with self.lock:
            return bytes(self.filesystem.cat_file(path, start=start, end=end))

    def read_whole(self, path: str) -> bytes:
        with self.lock:
            return bytes(self.filesystem.cat_file(path))

    def entries(self, folder: str) -> list[Mapping[str, Any]]:
        """What the file system reports of each file and folder in `folder`."""
        with self.lock:
            own = self.filesystem.info(folder)["name"].rstrip("/")
            found = self.filesystem.ls(folder, detail=True)
        return [info for info in found if info["name"].rstrip("/") != own]

    def glob(self, pattern: str) -> list[str]:
        with self.lock:
            return list(self.filesystem.glob(pattern))


def reopened(filesystem: AbstractFileSystem) -> Any:
    """A forked worker must not share its parent's connections, or its position in an archive."""
    try:
        return copy.deepcopy(filesystem)  # fsspec makes it anew from its arguments
    except TypeError as error:
        raise TypeError(
            f"A worker cannot open this {type(filesystem).__name__} for itself ({error}). Make it "
            "from a path or a URL, not from an open file."
        ) from None


def location(filesystem: Any, path: str) -> str:
    """A name for a file that is the same in every run, whatever options its file system has."""
    if isinstance(filesystem, DirFileSystem):
        return location(filesystem.fs, posixpath.join(filesystem.path, path))
    name = str(filesystem.unstrip_protocol(filesystem._strip_protocol(path)))
    if not isinstance(filesystem, AbstractArchiveFileSystem):
        return name
    file = getattr(filesystem, "of", filesystem.fo)
    if hasattr(file, "fs"):
        return f"{name}::{location(file.fs, file.path)}"
    return f"{name}::{getattr(file, 'name', '')}"
