"""A call's input, flattened once: its clips, its targets, the rest, and how to put results back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import NotAClip
from clipaug.plan.spec import IMAGE_BATCHES
from clipaug.runtime.clips import PartialBatch, ndim_of
from clipaug.runtime.tree import SCALARS, Kinds, Leaf, Path, Tree, collate, is_pictures, name
from clipaug.runtime.validation import (
    check_frame_lists,
    check_hides_nothing,
    check_no_strays,
    inventory,
    pictures_in,
)
from clipaug.targets.base import tv_tensors
from clipaug.targets.foreign import KINDS, is_target
from clipaug.targets.rows import Keep
from clipaug.targets.scaled import as_scaled

_ACCEPTED = (
    "a tensor or array of rank 3 to 5, a PIL image, ca.open(...), or a list of frames or of clips, "
    "alone or inside a dict, tuple or dataclass"
)


_KIND_NAMES = ("clip", "scaled", *KINDS)
_ARRAYS = frozenset((torch.Tensor, np.ndarray))
_PLAIN = SCALARS | _ARRAYS  # which can hold no target


class Item(Tree):
    """One sample or one collated batch, with its leaves sorted by their role."""

    __slots__ = ("clips", "others", "targets")

    clips: list[Leaf]  # each a clip, an image or a batch
    targets: list[Leaf]
    others: list[Leaf]  # they stay as they are, unless they look as if they should not

    def sort(self, layout: str | None, keys: Kinds | None, needs_clip: bool) -> Item:
        self.clips, self.targets, self.others = [], [], []
        root, clips, targets, others = self.nodes[()], self.clips, self.targets, self.others
        if keys and self.branches and (unused := [k for k in keys if k not in self.used_keys]):
            raise NotAClip(
                f"keys= names {', '.join(map(repr, unused))}, which the sample lacks: "
                f"{inventory(self.leaves)}."
            )
        # If a lone picture has too few axes, reading will say so.
        if type(root) in _ARRAYS or (not self.branches and is_pictures(root)):
            clips += self.leaves
            return self
        scaled = []
        for leaf in self.leaves:
            if leaf.kind is None and type(leaf.value) in _PLAIN:
                others.append(leaf)
            elif as_scaled(leaf.kind):
                scaled.append(_checked_clip(leaf))
            elif (role := self._role(leaf)) is not None:
                role.append(leaf)
        check_frame_lists(self, keys or ())
        is_guess = not clips
        if is_guess and (index := _highest_picture(others)) is not None:
            clips.append(others.pop(index))
        if scaled and not clips:
            raise NotAClip(f"{name(scaled[0].path)} is Scaled, and needs a smaller clip beside it.")
        if clips:
            clips += scaled
            check_no_strays(clips, others, layout, is_guess)
        elif needs_clip or not targets:
            advice = " Targets alone are moved by ca.apply(plan, targets)." if targets else ""
            raise NotAClip(f"found no frames: {inventory(self.leaves)}. Pass {_ACCEPTED}.{advice}")
        return self

    def _role(self, leaf: Leaf) -> list[Leaf] | None:
        """The list that a leaf belongs in, or None if it is to be left alone."""
        _, value, kind = leaf
        if kind == "clip":
            _checked_clip(leaf)
            return self.clips
        if kind in ("keep", Keep) or isinstance(value, Keep) or value is None:
            return None
        if kind is None and _is_picture(value) and _is_declared_clip(value):
            return self.clips
        check_hides_nothing(leaf)
        return self.targets if kind is not None or is_target(value) else self.others


def _checked_clip(leaf: Leaf) -> Leaf:
    if not is_pictures(leaf.value):
        said = f'keys= calls {name(leaf.path)} a "clip"'
        said = said if leaf.kind == "clip" else f"{name(leaf.path)} is Scaled, and so a clip"
        raise NotAClip(f"{said}, but it is a {type(leaf.value).__name__}.")
    return leaf


class Sample:
    """All that a call was given. That is one item, or a list of them which is to be collated."""

    __slots__ = ("clips", "has_targets", "is_list", "items", "root")

    def __init__(
        self, root: Any, layout: str | None, keys: Kinds | None, needs_clip: bool = True
    ) -> None:
        self.root, self.items = root, _listed_items(root, keys) if type(root) is list else []
        self.is_list = bool(self.items)
        if self.is_list:
            items = [item.sort(layout, keys, True) for item in self.items]
            self.clips = _clips_of_list(items, layout in IMAGE_BATCHES)
            self.has_targets = any(item.targets for item in self.items)
        else:
            self.items.append(item := Item(root, keys).sort(layout, keys, needs_clip))
            self.clips, self.has_targets = item.clips, bool(item.targets)

    @classmethod
    def of_partial(cls, item: Item) -> Sample:
        """For what the first half of a split gave, if only its clips have anything left to do."""
        sample = cls.__new__(cls)
        # Nothing is left to draw, so a scaled clip is one like any other.
        item.clips = [Leaf(at, v) for at, v, _ in item.leaves if isinstance(v, PartialBatch)]
        item.targets, item.others = [], []
        sample.root, sample.items, sample.clips = item.nodes[()], [item], item.clips
        sample.is_list = sample.has_targets = False
        return sample

    def whole_path(self, number: int, path: Path) -> Path:
        """From a path inside item `number`."""
        return (number, *path) if self.is_list else path

    def unflatten(self, results: Sequence[Any], targets: Mapping[Path, Any]) -> Any:
        """With a result in each clip's place, and these targets at their whole paths."""
        if self.clips and not self.clips[0].path and not self.is_list:  # the clip is all there is
            return results[0]
        clips = dict(zip(map(itemgetter(0), self.clips), results, strict=True))  # by their paths
        if not self.is_list:
            return self.items[0].rebuilt({**targets, **clips} if targets else clips)
        # The results are batches already, so a number holds their place while the rest is collated.
        changes: list[dict[Path, Any]] = [dict.fromkeys(clips, 0) for _ in self.items]
        for (number, *path), value in targets.items():
            changes[number][tuple(path)] = value
        batch = collate(list(map(Tree.rebuilt, self.items, changes)))
        return Tree(batch).rebuilt(clips)


def checked_keys(owner: str, keys: Any) -> Kinds:
    if not isinstance(keys, Mapping):
        raise TypeError(f'{owner}: keys must be a dict such as {{"masks": "mask"}}, got {keys!r}.')
    for key, kind in keys.items():
        if not callable(kind) and kind not in _KIND_NAMES:
            raise ValueError(
                f"{owner}: keys[{key!r}] must be one of {_KIND_NAMES}, or a function that "
                f"makes a target, got {kind!r}."
            )
    return keys


def _is_picture(value: Any) -> bool:
    return (ndim_of(value) or 0) >= 3 and is_pictures(value)


def _is_declared_clip(value: Any) -> bool:
    first, module = pictures_in(value)[0], tv_tensors()
    wrappers = (module.Video, module.Image) if module else ()
    return isinstance(first, (LazyClip, PartialBatch, *wrappers))


def _highest_picture(leaves: Sequence[Leaf]) -> int | None:
    """The index of the first of those with the most axes."""
    highest, most = None, 2
    for index, (_, value, _) in enumerate(leaves):
        if (ndim := ndim_of(value) or 0) > most and (type(value) in _ARRAYS or is_pictures(value)):
            highest, most = index, ndim
    return highest


def _listed_items(values: list[Any], keys: Kinds | None) -> list[Item]:
    """The items of a list of samples. Any other list, such as one of frames or clips, has none."""
    items = []
    for value in values:
        if ndim_of(value) is not None:
            return []
        items.append(item := Item(value, keys))
        if not any(_is_picture(leaf.value) for leaf in item.leaves):
            return []
    return items


def _clips_of_list(items: Sequence[Item], takes_images: bool) -> list[Leaf]:
    paths = [clip.path for clip in items[0].clips]
    wanted = 3 if takes_images and ndim_of(items[0].clips[0].value) == 3 else 4
    for index, item in enumerate(items):
        found = {clip.path: ndim_of(clip.value) for clip in item.clips}
        if found != dict.fromkeys(paths, wanted):
            has = ", ".join(f"rank {ndim} at {name(path)}" for path, ndim in found.items())
            raise NotAClip(
                f"each sample of a batch needs one {'clip' if wanted == 4 else 'image'} (rank "
                f"{wanted}) at {', '.join(map(name, paths))}, but sample {index} "
                f"has pictures of {has}."
            )
    return [Leaf(at, [item.nodes[at] for item in items], kind) for at, _, kind in items[0].clips]


def as_sample(inputs: tuple[Any, ...]) -> Any:
    """From a call's positional arguments."""
    return inputs[0] if len(inputs) == 1 else inputs
