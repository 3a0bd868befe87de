"""Samples of WebDataset shards and Hugging Face streams: opening their videos, and skipping damage.

This imports neither library.
"""

from __future__ import annotations

import copy
import itertools
import json
import random
import sys
import tarfile
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from clipaug.data import huggingface
from clipaug.data.index import VIDEO_SUFFIXES
from clipaug.io import opening
from clipaug.io.decoders import is_decoder
from clipaug.io.files import ReadError
from clipaug.io.paths import own_name
from clipaug.plan.random import make_key
from clipaug.plan.text import counted
from clipaug.runtime.clips import ndim_of
from clipaug.runtime.pipeline import Pipeline
from clipaug.runtime.tree import Tree, is_pictures, with_fields

_DAMAGE = (tarfile.TarError, EOFError, zlib.error, json.JSONDecodeError, UnicodeError, ReadError)


class Keyed(NamedTuple):
    """A sample's position and key, for errors."""

    position: Any
    key: str

    def __repr__(self) -> str:
        return f"{self.position} ({self.key})"


def key_of(sample: Any) -> str | None:
    if not isinstance(sample, Mapping):
        return None
    if "__key__" in sample:
        shard = f" in {sample['__url__']}" if "__url__" in sample else ""
        return f"key {sample['__key__']!r}{shard}"
    for name in ("id", "video_id", "key"):
        if isinstance(sample.get(name), str | int):
            return f"{name} {sample[name]!r}"
    paths = (value["path"] if huggingface.is_file(value) else value for value in sample.values())
    return next((repr(path) for path in paths if _is_video_name(path)), None)


def named(position: Any, sample: Any) -> Any:
    return Keyed(position, key) if (key := key_of(sample)) else position


def _is_video_name(name: Any) -> bool:
    return isinstance(name, str) and own_name(name[:4096]).lower().endswith(VIDEO_SUFFIXES)


def _holds_video(key: Any, value: Any) -> bool:
    """Whether a field is a video that is still encoded. WebDataset names it by its suffix."""
    is_named = key == "video" or (_is_video_name(f".{key}") and not str(key).endswith("npy"))
    if huggingface.is_file(value):
        return is_named or _is_video_name(value["path"])
    return is_decoder(value) or (is_named and isinstance(value, bytes))


class StreamReader(NamedTuple):
    """How a loader takes the samples of an iterable dataset."""

    pipeline: Pipeline | None  # with none, samples stay as they are
    skips_bad: bool
    filesystem: Any

    def samples(self, stream: Any, seed: Sequence[int] = ()) -> Any:
        """`stream`, set up so that damage does not end it, and `seed` repeats it."""
        if huggingface.is_stream(stream):
            return huggingface.without_decoding(stream) if self.pipeline else stream
        if not isinstance(stream, getattr(sys.modules.get("webdataset"), "DataPipeline", ())):
            return stream
        shards: Any = copy.copy(stream)
        shards.pipeline = [_seeded(stage, (*seed, at)) for at, stage in enumerate(shards.pipeline)]
        if self.skips_bad:
            shards.pipeline = _Forgiving().stages(shards.pipeline)
        return shards

    def evened(self, samples: Sequence[Any], results: list[Any]) -> list[Any]:
        """A field that only some opened samples have becomes None in the others."""
        if not all(type(result) is dict for result in results):
            return results
        fields = dict.fromkeys(key for result in results for key in result)
        if all(len(result) == len(fields) for result in results) or not self.pipeline:
            return results
        is_opened = any(_holds_video(*field) for sample in samples for field in sample.items())
        return [fields | result for result in results] if is_opened else results

    def opened(self, sample: Any) -> Any:
        """With lazy clips for its encoded videos, unless the pipeline has a clip without them."""
        if self.pipeline is None:
            return sample
        keys = self.pipeline.keys or {}
        has_clip = any(
            kind in (None, "clip") and is_pictures(value) and (ndim_of(value) or 0) > 2
            for _, value, kind in Tree(sample, keys).leaves
        )
        if isinstance(sample, Mapping) and not huggingface.is_file(sample):
            return self._with_clips(sample, keys, has_clip)
        is_row = isinstance(sample, tuple | list) and sample
        if has_clip or not _is_encoded(first := sample[0] if is_row else sample):
            return sample
        return with_fields(sample, {0: self._open(first)}) if is_row else self._open(first)

    def _with_clips(
        self, sample: Mapping[Any, Any], keys: Mapping[Any, Any], has_clip: bool
    ) -> Any:
        fields = [key for key in keys if keys[key] == "clip" and _is_encoded(sample.get(key))]
        if not (fields or has_clip):
            fields = [k for k in sample if k not in keys and _holds_video(k, sample[k])]
            if len(fields) == 1 and (fields == ["video"] or "video" not in sample):
                # One name, whatever each file's suffix, so that samples can be collated.
                rest = {key: value for key, value in sample.items() if key != fields[0]}
                return {"video": self._open(sample[fields[0]]), **rest}
        if fields or has_clip:
            return with_fields(sample, {key: self._open(sample[key]) for key in fields})
        paths = [value for key, value in sample.items() if not str(key).startswith("__")]
        paths = [sample["video"]] if "video" in sample else [*filter(_is_video_name, paths)]
        if len(paths) == 1 and isinstance(paths[0], str):
            return {**sample, "video": self._open(paths[0])}
        if "__key__" in sample or (len(paths) == 1 and paths[0] is None):
            raise ReadError(f"it has no video. Its fields are {', '.join(map(str, sample))}.")
        return sample

    def _open(self, value: Any) -> Any:
        return opening.open(huggingface.source_of(value), filesystem=self.filesystem)

    def load(self, sample: Any, spares: Iterable[Any], finish: Callable[[Any], Any]) -> Any:
        """`finish` of the opened sample, or if that is damaged, of the first good spare."""
        tried: dict[int, Any] = {}
        for candidate in itertools.chain([sample], spares):
            if id(candidate) in tried:
                continue
            tried[id(candidate)] = candidate
            try:
                return finish(self.opened(candidate))
            except ReadError as error:
                if not self.skips_bad:
                    raise
                key = key_of(candidate) or "a sample"
                warnings.warn(f"Skipping a video: {key}: {error}", stacklevel=2)
                cause = error
        raise ReadError(
            f"none of {counted(len(tried), 'sample')} that were tried can be read. The last: "
            f"{cause}"
        )


def _is_encoded(value: Any) -> bool:
    return isinstance(value, bytes) or huggingface.is_file(value) or is_decoder(value)


def _name_of(stage: Any) -> str:
    return getattr(getattr(stage, "f", None), "__name__", "")


def _with_options(stage: Any, **options: Any) -> Any:
    stage = copy.copy(stage)
    stage.kw = stage.kw | options
    return stage


def _seeded(stage: Any, seed: Sequence[int]) -> Any:
    """With no seed, a WebDataset shuffles by the clock, and an epoch could not be resumed."""
    if _name_of(stage) != "_shuffle" or len(stage.args) > 2:
        return stage
    is_seeded = any(stage.kw.get(name) is not None for name in ("seed", "rng"))
    return stage if is_seeded else _with_options(stage, rng=random.Random(make_key(seed)))


def _has_own_handler(stage: Any) -> bool:
    handler = stage.kw.get("handler")
    return handler is not None and getattr(handler, "__name__", "") != "reraise_exception"


class _Forgiving:
    """Gives a WebDataset's stages a handler that passes over damage, and over nothing else."""

    _is_cut = False  # whether a shard has just broken off

    def stages(self, given: Sequence[Any]) -> list[Any]:
        stages = []
        for stage in given:
            name = _name_of(stage)
            is_of_shard = name in ("tar_file_expander", "tarfile_samples")
            if (is_of_shard or name in ("_decode", "_map")) and not _has_own_handler(stage):
                stage = _with_options(stage, handler=partial(self._handle, is_of_shard))
            stages.append(stage)
            if name in ("group_by_keys", "tarfile_samples"):
                stages.append(self._whole_samples)
        return stages

    def _handle(self, is_of_shard: bool, error: Exception) -> bool:
        is_bad_field = isinstance(error, sys.modules["webdataset"].DecodingError) and isinstance(
            error.__cause__, (ValueError, *_DAMAGE)
        )
        if not (is_bad_field or isinstance(error, _DAMAGE)):
            raise error
        self._is_cut |= is_of_shard
        if is_of_shard:
            problem = f"the rest of a shard: {error.args[0] if error.args else error!r}"
            problem += f" ({error.args[-1]})" * (len(error.args) > 1)
        else:
            key = f" with the key {vars(error)['key']!r}" if is_bad_field else ""
            problem = f"a sample{key}: {error.__cause__ if is_bad_field else error}"
        warnings.warn(f"Skipping {problem}", stacklevel=2)
        return True

    def _whole_samples(self, samples: Iterable[Any]) -> Iterator[Any]:
        """The sample in which a shard breaks off may lack some of its files."""
        fields = sys.maxsize
        for sample in samples:
            is_partial, self._is_cut = self._is_cut and len(sample) < fields, False
            if not is_partial:
                fields = len(sample)
                yield sample
