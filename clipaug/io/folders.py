"""Which files of a folder or a glob are frames, and in what order."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable

from clipaug.io.errors import ReadError, unreadable

FRAME_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")

_NUMBER = re.compile(r"([0-9]+)")
# Such as cam1_0001, where the first number may name a series. 12.033 is one number, a time.
_TWO_NUMBERS = re.compile(r"([^0-9]*[0-9]+(?!\.[0-9])[^0-9]+)([0-9]+)[^0-9]*")


def is_frame_name(name: str) -> bool:
    return name.lower().endswith(FRAME_SUFFIXES)


def _in_numeric_order(names: Iterable[str]) -> list[str]:
    def key(name: str) -> list[object]:
        parts: list[object] = list(_NUMBER.split(name))
        parts[1::2] = map(int, _NUMBER.findall(name))
        return parts

    return sorted(sorted(names), key=key)


def frames_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            names = [
                entry.name
                for entry in entries
                if is_frame_name(entry.name) and entry.name[0] != "." and not entry.is_dir()
            ]
    except OSError as error:
        raise unreadable(folder, error) from None
    if not names:
        raise ReadError(
            f"{folder}: holds no frames. Name a video, or a folder of JPEG, PNG, WebP, BMP or "
            "TIFF files."
        )
    # A picture with no number among numbered ones is a cover or a thumbnail.
    numbered = _in_numeric_order(filter(_NUMBER.search, names))
    if len(numbered) > 1:
        _check_one_series(folder, numbered)
    prefix = os.path.join(folder, "")
    return [prefix + name for name in (numbered if numbered else _in_numeric_order(names))]


def frames_matching(pattern: str) -> list[str]:
    folder, name = os.path.split(pattern)
    if os.path.isdir(folder):  # then any brackets in it are only part of its name
        pattern = os.path.join(glob.escape(folder), name)
    return _in_numeric_order(filter(is_frame_name, glob.glob(pattern)))


def _check_one_series(folder: str, names: list[str]) -> None:
    series = _series(names)
    if len(series) > 1:
        patterns = list(series)
        listed = ", ".join(f"{pattern} (from {series[pattern]})" for pattern in patterns[:4])
        raise ReadError(
            f"{folder}: holds {len(series)} series of frames: {listed}. Pick one with a glob, as "
            f"in open({os.path.join(folder, patterns[0])!r}), or pass a list of files."
        )


def _series(names: list[str]) -> dict[str, str]:
    """A glob for each series among `names`, with its first file."""
    stems = [name.rpartition(".")[0] for name in names]
    # Suffixes tell series apart only where numbers repeat, as with frames beside their masks.
    repeats = len(set(stems)) < len(stems)
    series: dict[str, str] = {}
    for name, stem in zip(names, stems, strict=True):
        pattern = _NUMBER.sub("*", name) if repeats else _NUMBER.sub("*", stem) + ".*"
        series.setdefault(pattern.replace("*", "[0-9]*", 1) if stem[0].isdigit() else pattern, name)
    if len(series) > 1 or not _TWO_NUMBERS.fullmatch(stems[0]):
        return series
    by_prefix: dict[str, str] = {}
    first_numbers = set()
    for name, stem in zip(names, stems, strict=True):
        if (found := _TWO_NUMBERS.fullmatch(stem)) and f"{found[1]}*" not in by_prefix:
            by_prefix[f"{found[1]}*"] = name
            first_numbers.add(found[2])
    each_counts_afresh = len(first_numbers) == 1 and len(by_prefix) < len(names)
    return by_prefix if each_counts_afresh else series
