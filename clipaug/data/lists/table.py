"""Splitting a list file into a header and rows of cells.

The first lines settle the file's form. Rows are then read one at a time, and held to that form.
"""

from __future__ import annotations

import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from clipaug.data.index import VIDEO_SUFFIXES, Folder
from clipaug.plan.text import counted

Line = tuple[int, str]  # with its number in the file
Row = tuple[int, list[str]]

SPACES = " "
SEPARATORS = "\t;|,"
MOST_TITLE_LINES = 10
_MOST_BYTES = 1 << 30
_HEAD_LINES = 200

_SUFFIXES = "|".join(suffix[1:] for suffix in VIDEO_SUFFIXES)
VIDEO_SUFFIX = re.compile(rf"\.(?:{_SUFFIXES})(?![^\s,;|\"'])", re.I)
NUMERIC = re.compile(r"[-+]?[0-9.,]{0,64}[0-9]([eE][-+]?[0-9]+)?|nan|n/a|#n/a|null", re.I)
JSON = re.compile(r"""\s*[{\[]\s*(["'{\[]|\d+:|$)""")
# pandas writes 3 as 3.0 in a column that has had a missing value.
_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.0*)?")
_EMPTY_OR_COMMENT = re.compile(r"[\s,;|\"]*|\s*#+(\s.*)?|```\w*")
_QUOTED_PATH = re.compile(r"""(["'])(.+?)\1(?:\s+(.*))?""")
_AFTER_VIDEO = re.compile(rf"\.(?:{_SUFFIXES})[\"']?(?:\s*([;|,])| *(\t)|( ))", re.I)
_PATH = re.compile(rf"{VIDEO_SUFFIX.pattern}|^[^\s,;|]*[/\\]", re.I)
# What an entry may have and a title lacks: a video suffix, a slash, a last number, a separator.
_ENTRY_TRAITS = (
    VIDEO_SUFFIX,
    re.compile(r"[/\\]"),
    re.compile(r"[\s,;|]\"?-?\d+(\.0*)?[\s,;|\"]*$"),
    # Only the first tab of a run can match, so that long runs cause no backtracking.
    re.compile(rf"\S(\s*[;|,]|[^\S\t]*\t)\s*[^\s{SEPARATORS}]"),
)

# Kinetics lists give a YouTube id and two times in place of a path.
KINETICS_ID, KINETICS_TIMES = "youtubeid", ("timestart", "timeend")
# EPIC-Kitchens names a video by its id, and keeps it in PARTICIPANT/videos.
EPIC_NAMES = {"narrationid", "participantid", "videoid"}

# Column names, in lower case and without punctuation. If a header has several, the first here wins.
PATH_NAMES = (
    *("path", "filepath", "videopath", "clippath", "filename", "file", "videofile", "framedir"),
    *("video", "videoname", "clip", "clipname", "folder", KINETICS_ID, "videoid", "clipid"),
)
LABEL_NAMES = (
    *("label", "labelid", "labelindex", "classid", "classindex", "target"),
    *("class", "classname", "labelname", "category", "action", "tag"),
)
_OTHER_NAMES = ("", "index", "split", "numframes", "totalframes", "frames", "duration", "fps")
KNOWN_NAMES = {*PATH_NAMES, *LABEL_NAMES, *_OTHER_NAMES, *KINETICS_TIMES, "iscc"}
TIME_NAME = re.compile(
    r"(t|time|frame|clip|seg|segment|video|action|event)?(start|begin|onset|end|stop|offset)"
    r"(m?s|t|ts|pts|idx|index|(time|sec|frame)[a-z]{0,9})?|timestamps?|segments?"
)


def is_charades(names: Sequence[str]) -> bool:
    """Charades has a row for each video, with all its actions and their times in one cell."""
    return {"id", "actions", "length"} <= {*names} and {*names}.isdisjoint(PATH_NAMES + LABEL_NAMES)


def whole_number(cell: str) -> int | None:
    match = _WHOLE_NUMBER.fullmatch(cell)
    return int(match[1]) if match else None


def most_common(values: Iterable[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def quoted(text: str) -> str:
    """`text` in quotes for an error message, shortened if it is long."""
    return repr(text if len(text) <= 120 else f"{text[:120]}...")


def column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def trimmed(raw: list[str]) -> list[str]:
    """The cells without spaces around them, and without the empty ones at the end."""
    cells = [cell.strip() for cell in raw]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def not_csv(error: csv.Error) -> str:
    advice = 'Put quotes around whole cells, and write "" for a quote inside one.'
    return f"not valid CSV ({error}). {advice}"


class ListFile:
    """A text file's lines, without blanks and comments. `refuse` raises an error about a line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists() or path.is_dir():
            raise FileNotFoundError(f"{path} is not a file. Pass a text file, such as a CSV.")
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"{path} is larger than 1 GiB, the limit for a list. Split it.")
        # Lists that were joined with cat have byte-order marks inside.
        self.data = data = path.read_bytes().replace("\ufeff".encode(), b"")
        advice = "Save it as plain text or CSV, in UTF-8."
        try:
            data.decode()
        except UnicodeDecodeError as error:
            self.refuse(data.count(b"\n", 0, error.start) + 1, f"not UTF-8 text. {advice}")
        if b"\0" in data:
            self.refuse(data.count(b"\n", 0, data.index(0)) + 1, f"a zero byte. {advice}")
        self.head = list(itertools.islice(self.lines(), _HEAD_LINES))
        if not self.head:
            raise ValueError(f"{path} lists nothing. It needs a line for each entry.")

    def lines(self) -> Iterator[Line]:
        text = io.TextIOWrapper(io.BytesIO(self.data), "utf-8")
        lines = enumerate((line.rstrip().lstrip(" ") for line in text), 1)
        return (line for line in lines if not _EMPTY_OR_COMMENT.fullmatch(line[1]))

    def refuse(self, number: int, cause: str) -> NoReturn:
        raise ValueError(f"{self.path}, line {number}: {cause}") from None

    def split(self, lines: Iterable[Line], separator: str) -> Iterator[Row]:
        """Parses `lines` as CSV, and drops the empty cells at the end of each row."""
        numbers: list[int] = []  # of the lines of the row being read

        def texts() -> Iterator[str]:
            for number, text in lines:
                numbers.append(number)
                yield f"{text}\n"

        try:
            for raw in csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True):
                if cells := trimmed(raw):
                    yield numbers[0], cells
                numbers.clear()
        except csv.Error as error:
            self.refuse(numbers[0], not_csv(error))


class Table:
    """A list's header, if it has one, and its rows. The caller asks for `columns`."""

    def __init__(self, file: ListFile, folder: Folder, columns: Sequence[str | int | None]) -> None:
        self.file, self.folder, self.columns = file, folder, columns
        if JSON.match(file.head[0][1]):
            advice = "VideoDataset.from_records reads a JSON list of objects."
            file.refuse(file.head[0][0], f"this looks like JSON. {advice}")
        self._body = file.head[min(len(file.head) // 2, MOST_TITLE_LINES) :]  # surely no titles
        self.separator = self._separator()
        self.header: list[str] = []
        self.start, self._header_text = 0, ""  # rows come after line `start`
        above = 0, 0  # the number and the width of the line above
        for number, text in file.head[: MOST_TITLE_LINES + 1]:
            cells = self._cells(text)
            if self._is_header(text, self.separator, above == (number - 1, len(cells))):
                self.start, self._header_text, self.header = number, text, cells
            elif _PATH.search(text) or self._after_paths(text):
                break
            above = number, len(cells)
        self.names = [column_name(cell) for cell in self.header]
        if not self.header:
            self._skip_titles()
        head = list(itertools.islice(self._split(), _HEAD_LINES))
        if not head:
            file.refuse(self.start, "a header with nothing below. Add a line for each video.")
        self.width = len(self.header) or most_common(len(cells) for _, cells in head)
        self.head = list(itertools.islice(self.rows(), _HEAD_LINES))

    def rows(self) -> Iterator[Row]:
        """Each row, with `width` cells. Under a header, the last of them may be empty."""
        for number, cells in self._split():
            if len(cells) > self.width or (len(cells) < self.width and not self.header):
                fix = "Give every line the same columns"
                if len(cells) > self.width and self.separator != SPACES:
                    fix += f", and put quotes around a cell with {self.separator!r} in it"
                self.file.refuse(
                    number,
                    f"found {counted(len(cells), 'column')} in {quoted(self.separator.join(cells))}"
                    f", but {'the header has' if self.header else 'other lines have'} "
                    f"{self.width}. {fix}.",
                )
            cells += [""] * (self.width - len(cells))
            yield number, cells

    def _split(self) -> Iterator[Row]:
        header = self._header_text  # lists that were joined repeat it
        lines = (line for line in self.file.lines() if line[0] > self.start and line[1] != header)
        if self.separator != SPACES:
            return self.file.split(lines, self.separator)
        return ((number, self._split_spaced(number, text.lstrip())) for number, text in lines)

    def _after_paths(self, text: str) -> list[str]:
        """What follows each start of the line that is a path on disk, the longest path first."""
        ends = [match.start() for match in re.finditer(r"(?<!\s)([\s,;|]|$)", text[:1024])]
        return [text[end:] for end in reversed(ends) if self.folder.has(text[:end].strip('"'))]

    def _cells(self, text: str, separator: str = "") -> list[str]:
        """A lenient split, for lines that may be titles."""
        if (separator := separator or self.separator) == SPACES:
            return text.split()
        text = text[: csv.field_size_limit()].rstrip(f"{separator} ")
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True)) or [""]
        return [cell.strip() for cell in cells]

    def _is_header(self, text: str, separator: str, follows_row: bool = False) -> bool:
        names = [column_name(cell) for cell in self._cells(text, separator)]
        if named := [column_name(column) for column in self.columns if isinstance(column, str)]:
            return named[0] in names and not VIDEO_SUFFIX.search(text)
        if (_PATH.search(text) and names[-1] != "label") or any(map(str.isdigit, names)):
            return False
        times = {name for name in names if TIME_NAME.fullmatch(name)}
        known = KNOWN_NAMES.intersection(names) | times
        if len(times) > 1 or (self.columns and names[0] == "id") or is_charades(names):
            return True
        if separator == SPACES:  # stricter, so that a title such as "Video list" is no header
            return len(known) == len(names) and not known.isdisjoint(PATH_NAMES)
        if follows_row and len(known) == 1 and names[0] not in known:  # a class called "action"
            return False
        marks = {1: (), 2: ("label", "duration")}.get(len(names), LABEL_NAMES)
        return not known.isdisjoint((*PATH_NAMES, *marks))

    def _separator(self) -> str:
        """The header's, or what follows a video's suffix or a path on disk, or the most regular."""
        texts = [text for _, text in self._body]
        used = [sep for sep in SEPARATORS if sum(sep in text for text in texts) > len(texts) / 2]
        for (_, text), sep in itertools.product(self.file.head[: MOST_TITLE_LINES + 1], used):
            if set(text).intersection(SEPARATORS) == {sep} and self._is_header(text, sep, True):
                return sep
        after = Counter(m[m.lastindex or 0] for m in map(_AFTER_VIDEO.search, texts) if m)
        if after.total() > len(texts) / 2:
            return SPACES if set(after) == {" ", "\t"} else after.most_common(1)[0][0]
        if not used:
            return SPACES
        for rests in filter(None, map(self._after_paths, texts[:20])):
            return next((sep for sep in used if rests[0].lstrip(" ").startswith(sep)), SPACES)
        even = {}
        for separator in used:
            widths = Counter(len(self._cells(text, separator)) for _, text in self.file.head)
            even[separator] = max(widths[width] * (width > 1) for width in widths)
        best = [separator for separator in used if even[separator] == max(even.values())]
        if len(best) > 1 and best[0] != "\t":
            self.file.refuse(
                self._body[0][0],
                f"cannot tell whether {best[0]!r} or {best[1]!r} parts the columns of "
                f"{quoted(texts[0])}. Check root=, or add a header such as path{best[0]}label.",
            )
        return best[0]

    def _skip_titles(self) -> None:
        """Passes over first lines that name no path, and lack something that most entries have."""
        head, body = self.file.head, [text for _, text in self._body]
        usual = [t for t in _ENTRY_TRAITS if sum(map(bool, map(t.search, body))) > len(body) / 2]
        for (number, text), (following, _) in itertools.pairwise(head[: MOST_TITLE_LINES + 1]):
            if _PATH.search(text) or self._after_paths(text):
                return
            cells, *below = (self._cells(other) for at, other in head if at >= number)
            is_alike = following == number + 1 and len(cells) == len(below[-1]) > 1
            has_label = NUMERIC.fullmatch(cells[-1]) or any(cells[-1] == row[-1] for row in below)
            lacks_path = not cells[0] and VIDEO_SUFFIX not in usual
            if all(trait.search(text) for trait in usual):
                # An entry, unless it is words alone above rows that are numbered or on disk.
                if has_label or len(below[-1]) == 1 or re.search(r"\d", text):
                    return
                rows = [other for at, other in head if at > number][:20]
                if not any(re.match(r"[^\s,;|]*\d", row) or self._after_paths(row) for row in rows):
                    return
            elif not (is_alike and (has_label or lacks_path)) or cells[:2] == ["0", "1"]:
                self.start = number  # a title, or the header that pandas gives unnamed columns
                continue
            self.file.refuse(
                number,
                f"{quoted(text)} may be a heading or a missing video. Put '# ' before a heading, "
                "or a header such as path,label above a video.",
            )

    def _split_spaced(self, number: int, text: str) -> list[str]:
        """Splits a line at spaces, except those of its path and of a class's name."""
        first = self.names[0] if self.names else "path"
        if first not in PATH_NAMES and (first in KNOWN_NAMES or TIME_NAME.fullmatch(first)):
            return text.split(None, len(self.header) - 1)  # the path comes later
        if match := _QUOTED_PATH.fullmatch(text):
            path, rest = match[2], match[3] or ""
        elif suffixes := list(VIDEO_SUFFIX.finditer(text)):
            path, rest = text[: suffixes[-1].end()], text[suffixes[-1].end() :]
        else:
            return self._split_bare(number, text)
        words = rest.split()
        if len(self.header) > 2 or not words or any(map(NUMERIC.fullmatch, words)):
            return [path, *words]
        return [path, rest.strip().strip('"')]

    def _split_bare(self, number: int, text: str) -> list[str]:
        """Splits a line whose path has no suffix or quote to mark its end."""
        fields, is_sure = self._fields
        cells = text.rsplit(None, fields)
        *words, last = cells[0].split()
        if not words or (NUMERIC.fullmatch("".join(cells[1:2])) and not NUMERIC.fullmatch(last)):
            return cells
        # If no start of the line is on disk, and others are, its video is missing either way.
        is_clear = is_sure or (self.header and not NUMERIC.fullmatch(last))
        if not self.folder.has(cells[0]) and (self._after_paths(text) or not is_clear):
            self.file.refuse(
                number,
                f"cannot tell where the path ends in {quoted(text)}. Check root=, or put the path "
                "in quotes. A line has one label: several go in VideoDataset(paths, labels).",
            )
        return cells

    @functools.cached_property
    def _fields(self) -> tuple[int, bool]:
        """How many words follow a path, and whether the disk said so, as it can of `take 2 7`."""
        texts = (text for number, text in self.file.head if number > self.start)
        bare = [t for t in texts if not (_QUOTED_PATH.fullmatch(t) or VIDEO_SUFFIX.search(t))][:50]
        found = min(filter(None, map(self._after_paths, bare)), key=len, default=None)
        if self.header:
            return len(self.header) - 1, bool(found)
        if found:
            return len(found[0].split()), True
        numbers = (itertools.takewhile(NUMERIC.fullmatch, text.split()[:0:-1]) for text in bare)
        return most_common([len(list(run)) for run in numbers] or [1]), False
