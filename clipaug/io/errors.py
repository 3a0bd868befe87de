"""The errors of media that cannot be read."""

# Enough for 8K video twice over. A frame of this size is 200 MB as RGB.
MAX_FRAME_PIXELS = 8192 * 8192


class ReadError(OSError):
    """A source is missing, empty, damaged or of no supported kind. The message names it."""


class MissingFile(ReadError, FileNotFoundError):
    """Caught as either of its bases."""


def unreadable(name: str, cause: OSError) -> ReadError:
    if isinstance(cause, FileNotFoundError | NotADirectoryError):
        return MissingFile(f"{name}: no such file or folder.")
    return ReadError(f"{name}: cannot be read: {cause.strerror or cause}.")


def changed(name: str) -> ReadError:
    return ReadError(f"{name}: has changed since it was opened. Open it again.")


def check_frame_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise ReadError(
            f"{name}: frames of {height}x{width} are past the limit of "
            f"{MAX_FRAME_PIXELS:,} pixels (8192x8192). Scale them down first."
        )
