"""Finding the clips and targets of a sample, and putting the results in their places."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.engine.collation import collate
from clipaug.engine.near_misses import check_frame_lists, inventory
from clipaug.engine.reading import NotAClip, rank_of
from clipaug.engine.strays import check_hides_nothing, check_no_strays, pictures_in
from clipaug.engine.structures import Path, at, is_pictures, leaves, name, names_on, replaced
from clipaug.engine.unfinished import Unfinished
from clipaug.io.lazy import LazyClip
from clipaug.targets.base import tv_tensors
from clipaug.targets.foreign import KINDS, is_target
from clipaug.targets.rows import Keep

Kinds = Mapping[Any, Any]  # what `keys=` says that values are

_ACCEPTED = (
    "a tensor or array of rank 3 to 5, a PIL image, ca.open(...), or a list of frames or of clips, "
    "alone or inside a dict, tuple or dataclass"
)


class Leaf(NamedTuple):
    path: Path
    value: Any
    kind: Any = None  # what `keys=` says that it is


class Parts(NamedTuple):
    """Those of one sample."""

    clips: list[Leaf]
    targets: list[Leaf]
    others: list[Leaf]


class Unpacked(NamedTuple):
    sample: Any
    clips: list[Leaf]  # each a clip, an image or a batch
    parts: Sequence[Parts] = ()  # for each sample, if the clip is not all of it
    is_list: bool = False  # whether `sample` is a list of samples

    def path_in_whole(self, number: int, path: Path) -> Path:
        return (number, *path) if self.is_list else path

    def names_of(self, clip: Leaf) -> tuple[Any, ...]:
        return tuple(names_on(self.sample[0] if self.is_list else self.sample, clip.path))

    def repack(self, results: Sequence[Any], others: Mapping[Path, Any]) -> Any:
        sample = self.sample
        for path, value in others.items():
            sample = replaced(sample, path, value)
        if self.is_list:
            for clip in self.clips:
                sample = [replaced(own, clip.path, 0) for own in sample]
            sample = collate(sample)
        for clip, result in zip(self.clips, results, strict=True):
            sample = replaced(sample, clip.path, result)
        return sample


def checked_keys(owner: str, keys: Any) -> Kinds:
    if not isinstance(keys, Mapping):
        raise TypeError(f'{owner}: keys must be a dict such as {{"masks": "mask"}}, got {keys!r}.')
    for key, kind in keys.items():
        if not callable(kind) and kind not in ("clip", *KINDS):
            raise ValueError(
                f"{owner}: keys[{key!r}] must be one of {('clip', *KINDS)}, or a function that "
                f"makes a target, got {kind!r}."
            )
    return keys


def unpack(
    sample: Any, layout: str | None, keys: Kinds | None, needs_clip: bool = True
) -> Unpacked:
    if type(sample) is torch.Tensor or type(sample) is np.ndarray:
        return Unpacked(sample, [Leaf((), sample)])
    if type(sample) is list and sample and all(map(_is_whole_sample, sample)):
        return _unpack_list(sample, layout, keys or {})
    parts = _parts(sample, layout, keys or {}, needs_clip)
    return Unpacked(sample, parts.clips, [parts])


def _is_picture(value: Any) -> bool:
    return is_pictures(value) and (rank_of(value) or 0) >= 3


def _is_whole_sample(value: Any) -> bool:
    return rank_of(value) is None and any(_is_picture(leaf) for _, leaf in leaves(value))


def _unpack_list(samples: list[Any], layout: str | None, keys: Kinds) -> Unpacked:
    parts = [_parts(sample, layout, keys, True) for sample in samples]
    paths = [clip.path for clip in parts[0].clips]
    for index, own in enumerate(parts):
        found = {clip.path: rank_of(clip.value) for clip in own.clips}
        if found != dict.fromkeys(paths, 4):
            has = ", ".join(f"rank {rank} at {name(path)}" for path, rank in found.items())
            raise NotAClip(
                f"each sample of a batch needs one clip (rank 4) at {', '.join(map(name, paths))}, "
                f"but sample {index} has pictures of {has}."
            )
    clips = [Leaf(path, [at(sample, path) for sample in samples]) for path in paths]
    return Unpacked(samples, clips, parts, True)


def _is_declared(value: Any) -> bool:
    first, module = pictures_in(value)[0], tv_tensors()
    wrappers = (module.Video, module.Image) if module else ()
    return isinstance(first, (LazyClip, Unfinished, *wrappers))


def _with_kinds(sample: Any, keys: Kinds) -> list[Leaf]:
    found, unused = [], dict(keys)
    for path, value in leaves(sample, (), keys):
        named = [key for key in names_on(sample, path) if key in keys] if keys else ()
        for key in named:
            unused.pop(key, None)
        found.append(Leaf(path, value, keys[named[-1]] if named else None))
    if unused and found[0].path:
        raise NotAClip(
            f"keys= names {', '.join(map(repr, unused))}, which the sample lacks: "
            f"{inventory(found)}."
        )
    return found


def _parts(sample: Any, layout: str | None, keys: Kinds, needs_clip: bool) -> Parts:
    clips, targets, others = parts = Parts([], [], [])
    for leaf in _with_kinds(sample, keys):
        if leaf.kind == "clip":
            clips += _clips_under(leaf)
        elif leaf.kind in ("keep", Keep) or isinstance(leaf.value, Keep) or leaf.value is None:
            continue
        elif leaf.kind is not None or is_target(leaf.value):
            check_hides_nothing(*leaf)
            targets.append(leaf)
        elif _is_picture(leaf.value) and (not leaf.path or _is_declared(leaf.value)):
            clips.append(leaf)
        else:
            check_hides_nothing(*leaf)
            others.append(leaf)
    if not clips and rank_of(sample) is not None and not is_target(sample):
        return Parts([Leaf((), sample)], [], [])  # too few axes, which reading will say
    check_frame_lists(sample, (), keys)
    is_guess = not clips
    if is_guess and (pictures := [leaf for leaf in others if _is_picture(leaf.value)]):
        clips.append(max(pictures, key=lambda leaf: rank_of(leaf.value) or 0))
        others[:] = [leaf for leaf in others if leaf is not clips[0]]
    if clips:
        check_no_strays(
            [leaf[:2] for leaf in clips], [leaf[:2] for leaf in others], layout, is_guess
        )
    elif needs_clip or not targets:
        found = inventory([*leaves(sample)])
        advice = " Targets alone are moved by ca.apply(plan, targets)." if targets else ""
        raise NotAClip(f"found no frames: {found}. Pass {_ACCEPTED}.{advice}")
    return parts


def _clips_under(leaf: Leaf) -> list[Leaf]:
    """A key that is called "clip" may hold several, such as views or cameras."""
    found = [Leaf(path, value) for path, value in leaves(leaf.value, leaf.path)]
    for path, value, _ in found:
        if not is_pictures(value):
            raise NotAClip(
                f'keys= calls {name(path)} a "clip", but it is a {type(value).__name__}.'
            )
    return found
