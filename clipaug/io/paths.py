"""What a path names: a local file, a member of an archive, or a file on an fsspec file system."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Any

from clipaug.io.files import MissingFile, VirtualFile
from clipaug.process import imported

#: With fsspec's chains, such as simplecache::s3://bucket/a.mp4.
URL = re.compile(r"[a-zA-Z][\w+.-]+(::[\w+.-]+)*://")
#: The archive's kind, the member and the archive, as fsspec and Hugging Face write them.
IN_ARCHIVE = re.compile(r"(zip|tar)://(.*?)::(.+)", re.DOTALL)


def check_filesystem(owner: str, filesystem: Any) -> None:
    if filesystem is not None and not isinstance(filesystem, imported("fsspec").AbstractFileSystem):
        raise TypeError(
            f"{owner}: filesystem must be an fsspec file system, such as "
            f'fsspec.filesystem("zip", fo="videos.zip"), got {filesystem!r}.'
        )


def located(path: str | os.PathLike[str], filesystem: Any) -> str | VirtualFile:
    """An absolute path, or a remote file. Nothing is opened."""
    name = os.fsdecode(path)
    if "\0" in name or (not name and filesystem is None):
        raise MissingFile(f"{name!r}: is not the name of a file.")
    if filesystem is None:
        if not (chain := IN_ARCHIVE.fullmatch(name)):
            return _local(name, name)
        archive = _local(name, chain[3].removeprefix("file://"))
        name = f"{chain[1]}://{chain[2]}::{archive}"
    remote: VirtualFile = imported("clipaug.io.remote").RemoteFile(name, filesystem)
    return remote


def joined(root: str, name: str) -> str:
    """The path of `name` below `root`. A URL stays as it is."""
    if URL.match(name):
        return name
    if chain := IN_ARCHIVE.fullmatch(root):
        return f"{chain[1]}://{posixpath.join(chain[2], name)}::{chain[3]}"
    if root.startswith(("http://", "https://")):
        name = name.replace("#", "%23")  # or the server would not be sent the rest of it
    return posixpath.join(root, name) if URL.match(root) else os.path.join(root, name)


def own_name(path: str) -> str:
    """The part of a path that ends in the file's suffix: with no archive, and no URL's query."""
    if chain := IN_ARCHIVE.fullmatch(path):
        return chain[2]
    return path.partition("?")[0] if path.startswith(("http://", "https://")) else path


def _local(name: str, path: str) -> str:
    if URL.match(path) and not os.path.exists(path):
        protocol = path.partition(":")[0]
        raise MissingFile(
            f"{name}: is a URL, and only local files are read unless you pass a file system, as "
            f"in filesystem=fsspec.filesystem({protocol!r})."
        )
    path = os.path.expanduser(path)
    # Not abspath, which would resolve ".." wrongly after a link.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
