"""What a call needs to know of a pipeline: its steps, its settings, and its random keys."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, ClassVar, NamedTuple, SupportsIndex

import torch

from clipaug.backends.sources import CPU
from clipaug.plan.axis import new
from clipaug.plan.batch import Keys
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Drawable
from clipaug.plan.random import extend_key, extended_keys, make_key
from clipaug.plan.spec import IMAGE_BATCHES
from clipaug.process import distributed_rank, is_exporting, no_fork

Seed = SupportsIndex | Sequence[SupportsIndex]

# Sets a batch's own key apart from those of its clips.
_BATCH = -(1 << 70)
with torch.inference_mode(False):  # or it could be filled only in that mode
    _SEED = torch.empty((), dtype=torch.int64, device=CPU)


class Pipeline(NamedTuple):
    """A summary of a transform and all steps inside it, made anew for each call."""

    name: str
    root: Drawable | None  # None if the plans are drawn already
    backend: str = "auto"
    layout: str | None = None
    keys: Mapping[Any, Any] | None = None
    is_random: bool = False
    mixer: str | None = None  # the name of a step that mixes clips
    picks_frames: bool = False  # whether some draw of it may
    only: Sequence[Any] = ()  # the keys that its `Only` steps name
    tells_clips_apart: bool = False  # whether a step asks where in its sample a clip lies
    with_plan: bool = False

    def for_one_sample(self) -> Pipeline:
        """Where samples are batched later, one with four axes is a clip under any layout."""
        layout = IMAGE_BATCHES.get(self.layout)
        return self._replace(layout=layout) if layout else self


class Step(Drawable):
    """The part of a transform that the runtime sees."""

    _mixes: ClassVar[bool] = False
    _needs_batch: ClassVar[bool] = False
    _picks_frames: ClassVar[bool] = False
    _makes_tuple: ClassVar[bool] = False
    _sets_layout: ClassVar[bool] = False
    _tells_clips_apart: ClassVar[bool] = False
    _looks_at_targets: ClassVar[bool] = False
    _calls_function: ClassVar[bool] = False
    _uses_codec: ClassVar[bool] = False  # which no tracer can record
    _is_linear_map: ClassVar[bool] = False  # whether that function is `LinearTransformation`'s
    # Whether an edit has left two of its arguments at odds, such as a minimum above a maximum.
    _has_conflict = False

    @property
    def _packs(self) -> bool:
        """Whether it lays a batch's clips end to end."""
        return False

    def _check_conflict(self) -> None:
        """Raise the constructor's error, unless its arguments agree again."""

    def _parts(self) -> Sequence[Any]:
        """The steps that it holds."""
        return ()

    def _settings(self) -> dict[str, Any]:
        """The arguments of `Compose` that it states for the whole pipeline."""
        return {}

    def _only(self) -> Sequence[Any]:
        """The keys of the clips that it is for, if it is not for all."""
        return ()

    def _adopt(self, step: Any) -> Step:
        raise NotImplementedError

    def _is_ours(self) -> bool:
        return type(self).__module__.startswith("clipaug.")

    def _has_users_draw(self) -> bool:
        return any([not step._is_ours() or "draw" in vars(step) for step in self._walk()])

    def _may_break_graph(self) -> bool:
        return self._has_users_draw() or any([step._calls_function for step in self._walk()])

    def _walk(self) -> list[Any]:
        """This step and all steps inside it, in order."""
        steps = [self]
        for part in self._parts():
            if not isinstance(part, Step) or part._is_called:
                steps += self._adopt(part)._walk()
            elif type(part)._parts is Step._parts:  # most steps, which are spared two calls
                steps.append(part)
            else:
                steps += part._walk()
        return steps

    def _pipeline(self, walked: Sequence[Step] = ()) -> Pipeline:
        """Pass `walked` to reuse an earlier result of `_walk`."""
        settings: dict[str, Any] = {}
        keys: dict[Any, Any] = {}
        only: list[Any] = []
        is_random = picks_frames = layout_was_set = tells_apart = False
        mixer = None
        for step in walked or self._walk():
            kind: Any = type(step)  # a class's attributes are quicker to read than a module's
            is_random = is_random or step._is_random
            if step._has_conflict:
                step._check_conflict()
            if _says_nothing(kind):
                continue
            mixer = kind.__name__ if kind._mixes else mixer
            picks_frames |= kind._picks_frames
            layout_was_set |= kind._sets_layout
            tells_apart |= kind._tells_clips_apart
            only += kind._only(step)
            for name, value in kind._settings(step).items():
                if name == "layout" and layout_was_set:
                    continue  # it describes what ToLayout made, not the pipeline's input
                if name == "keys":
                    keys = {**value, **keys}  # the outermost says what a key is
                elif settings.setdefault(name, value) != value:
                    raise ValueError(
                        f"{type(self).__name__}: a pipeline has one {name}, but this one states "
                        f"{settings[name]!r} and {value!r}. Keep only the outermost."
                    )
        backend, layout = settings.get("backend", "auto"), settings.get("layout")
        fields = backend, layout, keys or None, is_random, mixer, picks_frames, only, tells_apart
        return new(Pipeline, (type(self).__name__, self, *fields, "with_plan" in settings))


@lru_cache(maxsize=1024)
def _says_nothing(kind: Any) -> bool:
    """Whether steps of this class add nothing to a `Pipeline`, apart from being random."""
    has_flags = kind._mixes or kind._picks_frames or kind._sets_layout or kind._tells_clips_apart
    return not has_flags and kind._only is Step._only and kind._settings is Step._settings


def drawn_seed() -> int:
    """A seed from torch's global generator."""
    if is_exporting():
        raise InputError(
            "an exported graph cannot draw anew for each call. Call the pipeline before the "
            "exported model, or pass seed= to record one draw."
        )
    with no_fork:  # also waits while another thread has seeded the generator for a step of its own
        return int(_SEED.random_().item())


def keys_for(count: int, is_batch: bool, seed: Seed | None, seeds: Any, is_random: bool) -> Keys:
    """The keys of `count` clips, from a call's `seed=` or `seeds=`."""
    if seeds is None:
        if seed is not None:
            key = _key_of(seed, "seed")
        else:  # a pipeline that draws nothing leaves the global generator alone
            key = make_key((drawn_seed(), distributed_rank())) if is_random else 0
        clips = extended_keys(key, count) if is_batch else [key]
        return new(Keys, (clips, partial(extend_key, key, _BATCH)))
    if seed is not None:
        raise InputError("got both seed= and seeds=. Pass one of them.")
    if not is_batch:
        raise InputError("seeds= is for a batch, and this is a single clip. Pass seed=.")
    if hasattr(seeds, "tolist"):
        seeds = seeds.tolist()
    if not isinstance(seeds, Sequence) or len(seeds) != count:
        raise InputError(f"seeds= needs one seed for each of the {count} clips, got {seeds!r}.")
    return keys_of_clips([_key_of(seed, "each of seeds") for seed in seeds])


def keys_of_clips(clips: list[int]) -> Keys:
    return Keys(clips, cache(partial(make_key, (*clips, _BATCH))))


def _key_of(seed: Any, argument: str) -> int:
    try:
        numbers = seed if isinstance(seed, tuple | list) else (seed,)
        return make_key([operator.index(number) for number in numbers])
    except TypeError:
        raise TypeError(f"{argument} must be an int or a tuple of ints, got {seed!r}.") from None
