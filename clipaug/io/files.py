"""Encoded media, as a file or as bytes, and the errors of media that cannot be read."""

from __future__ import annotations

import errno
import io
import mmap
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import BinaryIO, NamedTuple


class VirtualFile(ABC):
    """A file that the operating system cannot open, such as a member of an archive."""

    name: str
    #: Equal for those that are the same file.
    key: Hashable

    @property
    @abstractmethod
    def first_stamp(self) -> Stamp:
        """Its stamp when it was first asked for. What is read belongs to that version."""

    @abstractmethod
    def stamp(self) -> Stamp | None:
        """Its stamp now, or None if it is gone."""

    @property
    @abstractmethod
    def is_folder(self) -> bool:
        """Raises `MissingFile` if it is neither a file nor a folder."""

    @property
    @abstractmethod
    def location(self) -> str:
        """A name for it that is the same in every run."""

    @abstractmethod
    def entries(self) -> Mapping[str, VirtualFile]:
        """What a folder holds, by name."""

    @abstractmethod
    def matches(self) -> Mapping[str, VirtualFile]:
        """The files that it names as a glob, by their paths."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """A new reader, with a position of its own."""


#: An absolute path, the contents of a file, or a file on an fsspec file system.
Encoded = str | bytes | VirtualFile

JPEG_START = b"\xff\xd8\xff"

# Enough for 8K video twice over. A frame of this size is 200 MB as RGB.
MAX_FRAME_PIXELS = 8192 * 8192

_BLOCK_BYTES = 1 << 16
# The largest block that a decoder needs for a good file: one frame of 16-bit RGBA.
_DECODING_BYTES = 8 * MAX_FRAME_PIXELS

# The process has run out of something, or a disk or a network mount is failing.
_SYSTEM_ERRNOS = {
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.EAGAIN, errno.EINTR),
    *(errno.EIO, errno.ENODEV, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.ESHUTDOWN),
    *(errno.ECONNABORTED, errno.ECONNREFUSED, errno.ECONNRESET),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH),
}
# Pillow and torchcodec report such things only in words.
_SYSTEM_WORDS = re.compile(
    r"allocate memory|out of memory|bad_alloc|Too many open files|CUDA|decoder \w+ not available"
)


class ReadError(OSError):
    """A video or picture is missing, empty, cut short, damaged or of no supported kind.

    The message names the file. This is an `OSError`, and for a missing file it is also a
    `FileNotFoundError`. It keeps its class when it is raised in a DataLoader's worker.

    A video that is shorter than its container says fails when it is opened. Damage inside a video,
    or a bad picture after the first, fails only when those frames are read.

    Only a fault of the file itself is a `ReadError`, so `skip_bad=True` never skips a good video.
    A lack of file descriptors or memory, a missing library, a lost connection or network mount and
    an interrupt are raised as themselves. Decoders do not say reliably whether the data or a lack
    of memory made them fail. A failure is therefore a `MemoryError` if the process cannot reserve
    another 512 MiB.

    Note:
        Some faults cannot be found, or cannot be told apart:

        - Some files state no length, so when they are cut short they may read as a shorter video.
          These are MPG files, bare streams, MKV or WebM recordings that were never finalised, and
          TS or fragmented files that were cut exactly between two parts.
        - An unfinished download may have zeros where parts are missing. MKV, WebM, GIF and
          fragmented MP4 files like that fail when they are opened, and plain MP4 files when those
          frames are read. Other formats may just lack the frames.
        - Damage is found only where FFmpeg's decoder reports it, which it may not do inside an
          HEVC slice.
        - FFmpeg gives the same error for a disk's input/output error as for some cut files. Both
          become a `ReadError`.
        - If you set Pillow's `ImageFile.LOAD_TRUNCATED_IMAGES`, truncated pictures are accepted
          here too.

    Example:
        >>> try:
        ...     ca.open(b"not a video")
        ... except ca.ReadError as error:
        ...     print(error)
        <11 bytes>: cannot be read as a video ...
    """


class MissingFile(ReadError, FileNotFoundError):
    """A source does not exist. It can be caught as `ReadError` or as `FileNotFoundError`."""


def is_system_error(error: Exception) -> bool:
    """Whether `error` could have happened with a good file. It must never become a `ReadError`."""
    if isinstance(error, ReadError):
        return False
    if (number := getattr(error, "errno", None)) is not None:
        return number in _SYSTEM_ERRNOS
    kinds = MemoryError, ImportError, TimeoutError, InterruptedError, ConnectionError
    return isinstance(error, kinds) or bool(_SYSTEM_WORDS.search(str(error)))


def check_memory(name: str) -> None:
    """Raises MemoryError if a lack of memory may be why a decoder has just failed on `name`.

    A decoder's own error does not tell. FFmpeg calls good H.264 invalid when it cannot allocate a
    frame, and reports a lack of memory when a damaged MP4 file states an absurd size.
    """
    try:
        mmap.mmap(-1, _DECODING_BYTES, access=mmap.ACCESS_COPY).close()  # no page is touched
    except OSError:
        raise MemoryError(f"{name}: there is too little memory left to decode it.") from None


def unreadable_error(name: str, cause: OSError) -> OSError:
    """The error to raise for `cause`: a `ReadError` if the file is at fault, or else itself."""
    if is_system_error(cause):
        return cause
    if isinstance(cause, FileNotFoundError | NotADirectoryError):
        return MissingFile(f"{name}: no such file or folder.")
    return ReadError(f"{name}: cannot be read: {cause.strerror or cause}.")


def changed_error(name: str) -> ReadError:
    return ReadError(f"{name}: has changed since it was opened. Open it again.")


class Stamp(NamedTuple):
    """Tells a file from another that later takes its name. Times are in nanoseconds."""

    size: int
    modified: int
    inode: int
    inode_changed: int

    @staticmethod
    def of(file: Encoded | int) -> Stamp | None:
        """The stamp of a path or a descriptor. Bytes and missing files have none."""
        if isinstance(file, bytes):
            return None
        if isinstance(file, VirtualFile):
            return file.stamp()
        try:
            status = os.stat(file)
        except OSError as error:
            if is_system_error(error):
                raise
            return None  # reading the file will say what is wrong
        return Stamp(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)

    def differs(self, later: Stamp | None) -> bool:
        if later is None:
            return False
        # Neither is enough alone: some mounts renumber their inodes, and chmod changes an inode.
        was_swapped = self.inode != later.inode and self.inode_changed != later.inode_changed
        return was_swapped or (self.size, self.modified) != (later.size, later.modified)


def check_frame_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise ReadError(
            f"{name}: frames of {height}x{width} are past the limit of "
            f"{MAX_FRAME_PIXELS:,} pixels (8192x8192). Scale them down first."
        )


def name_of(source: Encoded) -> str:
    if isinstance(source, bytes):
        return f"<{len(source):,} bytes>"
    return source if isinstance(source, str) else source.name


def checked_size(source: Encoded) -> int:
    """The size in bytes. Refuses empty files, and pipes and devices, which can block for ever."""
    if isinstance(source, bytes):
        size = len(source)
    elif isinstance(source, VirtualFile):
        size = source.first_stamp.size
    else:
        try:
            status = os.stat(source)
        except OSError as error:
            raise unreadable_error(source, error) from None
        if not stat.S_ISREG(status.st_mode):
            raise ReadError(f"{source}: is not a regular file. Save its contents to one first.")
        size = status.st_size
    if not size:
        raise ReadError(f"{name_of(source)}: is empty.")
    return size


def open_binary(source: Encoded) -> BinaryIO:
    checked_size(source)
    if isinstance(source, VirtualFile):
        return source.open()
    try:
        return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")
    except OSError as error:
        raise unreadable_error(name_of(source), error) from None


def bytes_at(file: BinaryIO, position: int, count: int) -> bytes:
    """`count` bytes from `position`, padded with zeros past the end of the file."""
    file.seek(position)
    return file.read(count).ljust(count, b"\0")


def end_of_data(file: BinaryIO, size: int) -> int:
    """Where the file's trailing zeros start. An unfinished download may be padded with them."""
    for end in range(size, 0, -_BLOCK_BYTES):
        start = max(end - _BLOCK_BYTES, 0)
        if (block := bytes_at(file, start, end - start)) != bytes(end - start):
            return start + len(block.rstrip(b"\0"))
    return 0
