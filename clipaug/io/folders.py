"""Which pictures of a folder or a glob are its frames, and in what order."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

from clipaug.io.files import Encoded, ReadError, VirtualFile, is_system_error, unreadable_error

_FRAME_SUFFIXES = (".jpg", ".jpeg", ".png", ".apng", ".webp", ".bmp", ".tif", ".tiff")

_NUMBER = re.compile(r"([0-9]+)")
_DECIMAL = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_ENDS_IN_DECIMAL = re.compile(r"(?<![0-9])([0-9]+)\.([0-9]+)[^0-9]*$")
# Such as cam1_0001, where the first number may name a series. 12.033 is one number, a time.
_TWO_NUMBERS = re.compile(r"[^0-9]*[0-9]+(?!\.[0-9])[^0-9]+[0-9]+[^0-9]*")


def is_frame_name(name: str) -> bool:
    return name.lower().endswith(_FRAME_SUFFIXES)


def frames_in(folder: str | VirtualFile) -> Sequence[Encoded]:
    if isinstance(folder, VirtualFile):
        files = {name: file for name, file in folder.entries().items() if not file.is_folder}
        return [files[name] for name in _frame_names(folder.name, files)]
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if not entry.is_dir()]
    except OSError as error:
        raise unreadable_error(folder, error) from None
    prefix = os.path.join(folder, "")
    return [prefix + name for name in _frame_names(folder, names)]


def _frame_names(folder: str, files: Iterable[str]) -> list[str]:
    names = [name for name in files if is_frame_name(name) and name[0] != "."]
    if not names:
        raise ReadError(
            f"{folder}: holds no frames. Name a video, or a folder of JPEG, PNG, WebP, BMP or "
            "TIFF files."
        )
    # A picture with no number among numbered ones is a cover or a thumbnail.
    numbered = _in_numeric_order(name for name in names if _NUMBER.search(name))
    if len(numbered) > 1:
        _check_one_series(folder, numbered)
    return numbered or _in_numeric_order(names)


def frames_matching(pattern: str | VirtualFile) -> Sequence[Encoded]:
    if isinstance(pattern, VirtualFile):
        files = pattern.matches()
        return [files[path] for path in _in_numeric_order(filter(is_frame_name, files))]
    folder, name = os.path.split(pattern)
    if os.path.isdir(folder):  # then any brackets in it are only part of its name
        pattern = os.path.join(glob.escape(folder), name)
    matches = glob.glob(pattern)
    if not matches:  # glob hides every error, such as a lack of descriptors
        try:
            os.scandir(re.split(r"[^/\\]*[*?[]", folder)[0]).close()
        except OSError as error:
            if is_system_error(error):
                raise
    return _in_numeric_order(filter(is_frame_name, matches))


def _in_numeric_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    number, value = (_DECIMAL, Decimal) if _are_times(ordered) else (_NUMBER, int)

    def key(name: str) -> list[object]:
        parts: list[object] = list(number.split(name))
        parts[1::2] = map(value, number.findall(name))
        return parts

    return sorted(ordered, key=key)


def _are_times(names: list[str]) -> bool:
    """Whether names end in decimals, so that 0.25 sorts before 0.5.

    The alternative is a dotted count, where take1.9 sorts before take1.10.
    """
    wholes, fractions = set(), set()
    for name in names:
        if not (match := _ENDS_IN_DECIMAL.search(name)):
            return False
        wholes.add(int(match[1]))
        fractions.add(match[2])
    if len(wholes) == 1 and wholes != {0}:  # a constant whole part belongs to the name
        return False
    # A decimal in its shortest form has no trailing zero, except in .0 itself.
    return not any(len(fraction) > 1 and fraction.endswith("0") for fraction in fractions)


def _check_one_series(folder: str, names: list[str]) -> None:
    series = _split_series(names)
    if len(series) > 1:
        first = series[0]
        example = os.path.join(folder, _glob_for(first, names))
        listed = ", ".join(group[0] for group in series[:4])
        raise ReadError(
            f"{folder}: holds {len(series)} series of frames, which start with {listed}. Pick one "
            f"with a glob, as in open({example!r}), or pass a list of files."
        )


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _grouped(names: list[str], key: Callable[[str], str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return list(groups.values())


def _split_series(names: list[str]) -> list[list[str]]:
    """Groups names into numbered series, such as left_001.jpg... and right_001.jpg..."""
    # Suffixes tell series apart only where numbers repeat, as with frames beside their masks.
    repeats = len(set(map(_stem, names))) < len(names)
    series = _grouped(names, lambda name: _NUMBER.sub("0", name if repeats else _stem(name)))
    if len(series) > 1 or not _TWO_NUMBERS.fullmatch(_stem(names[0])):
        return series
    by_first = _grouped(names, lambda name: _NUMBER.findall(name)[0])
    numbering_restarts = len({_NUMBER.findall(group[0])[1] for group in by_first}) == 1
    return by_first if numbering_restarts and len(by_first) < len(names) else series


def _glob_for(series: list[str], names: list[str]) -> str:
    """The simplest glob that picks just `series` out of `names`."""
    *_, number = _NUMBER.finditer(_stem(series[0]))
    before, after = map(glob.escape, (series[0][: number.start()], series[0][number.end() :]))
    globs = [before + digits + after for digits in ("*", "[0-9]*", "*[0-9]", "?" * len(number[0]))]
    return next(
        (pattern for pattern in globs if fnmatch.filter(names, pattern) == series), globs[0]
    )
