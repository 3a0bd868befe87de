"""Reading a config from a JSON or YAML file, and finding the line of a place in it."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from clipaug.transforms.config import MOST_DEPTH, MOST_VALUES, SUFFIXES, Place, excess

_MOST_BYTES = 4 << 20


class _Loader(yaml.SafeLoader):
    """Keeps to the limits while it reads. An alias counts for all that it repeats."""

    _depth = _count = 0

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, before = self.peek_event().start_mark, self._count
        is_alias = self.check_event(yaml.AliasEvent)
        if self._depth > MOST_DEPTH or self._count > MOST_VALUES:
            raise yaml.MarkedYAMLError(problem=excess(self._depth), problem_mark=mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            self._count += not (isinstance(parent, yaml.MappingNode) and index is None)  # a key
            self._sizes[id(node)] = self._count - before
        else:  # one that has no size yet holds itself
            self._count += self._sizes.get(id(node), MOST_VALUES)
        if isinstance(node, yaml.MappingNode) and not is_alias:
            _check_keys(node)
        return node


# YAML 1.1, which PyYAML follows, reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    [*"-+.0123456789"],
)


def _check_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise yaml.MarkedYAMLError(problem=_twice(key.value), problem_mark=key.start_mark)
        seen.add(key.value)


def _twice(key: str) -> str:
    return f"{key!r:.100} is given twice. Remove one."


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    items = {}
    for key, value in pairs:
        if key in items:
            raise ValueError(_twice(key))
        items[key] = value
    return items


class ConfigFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path = Path(path).expanduser()
        if path.suffix.lower() not in SUFFIXES:
            raise ValueError(
                f"{str(path)!r:.200} is not the path of a config, which ends in .json, .yaml or "
                ".yml. Parse a config's text before you pass it."
            )
        with path.open("rb") as file:
            if len(data := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
                raise ValueError(f"{path} is larger than 4 MiB, the limit for a config.")
        is_json = path.suffix.lower() == ".json"
        try:
            self._text = data.decode(json.detect_encoding(data))
            if is_json:
                self.content = json.loads(self._text, object_pairs_hook=_unique)
            else:
                self.content = yaml.load(self._text, _Loader)
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise ValueError(f"{path}{line}: {error.problem}") from None
        except RecursionError:
            raise ValueError(f"{path}: {excess(MOST_DEPTH + 1)}") from None
        except UnicodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save it as that.") from None
        except (ValueError, yaml.YAMLError) as error:
            raise ValueError(f"{path}: {error}") from None
        if self.content is None:
            raise ValueError(f"{path} is empty.")

    def where(self, place: Place) -> str:
        """The file, and the line of `place`. JSON is YAML too, but for its tabs."""
        with suppress(yaml.YAMLError):
            node: Any = yaml.compose(self._text.replace("\t", " "), _Loader)
            line = node.start_mark.line
            for part in place:
                if isinstance(node, yaml.SequenceNode):
                    start = node = node.value[part]
                elif found := [pair for pair in node.value if pair[0].value == str(part)]:
                    start, node = found[0]
                else:  # it was merged in from elsewhere
                    break
                line = start.start_mark.line
            return f"{self._path}, line {line + 1}"
        return str(self._path)
