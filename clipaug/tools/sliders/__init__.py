"""Tuning a pipeline by eye, in a notebook."""

from __future__ import annotations

import re
from typing import Any

import torch

from clipaug.plan.spec import full_level
from clipaug.plan.text import html_text
from clipaug.tools.preview import preview
from clipaug.tools.preview.shots import Subject, Window
from clipaug.tools.reports import needs
from clipaug.tools.sliders.arguments import Construction, parse
from clipaug.tools.steps import Step, given_pipeline, given_sample, named_steps
from clipaug.transforms.base import Transform
from clipaug.transforms.conversion import ToDtype, ToTensor

_CODE_STYLE = "font-family:var(--jp-code-font-family,monospace);line-height:1.4;user-select:all"
_PIPELINE_NOTE = "# `pipeline` is the one that you gave to ca.sliders.\n"


class Sliders:
    """A preview with sliders. `widget` is what a notebook shows.

    `pipeline` is the tuned pipeline that the preview shows now, and `code` is its source.
    """

    pipeline: Transform
    code: str

    def __init__(self, pipeline: Any, clip: Any, seed: int, options: dict[str, Any]) -> None:
        widgets = needs("ipywidgets", "ca.sliders")
        from clipaug.tools.sliders.controls import Message, StepControls, in_columns

        transform, clip = given_pipeline("sliders", pipeline), given_sample(clip)
        self._root, self._clip, self._options = parse(transform, pipeline), clip, options
        self._preview, self._code, self._message = widgets.HTML(), widgets.HTML(), Message()
        self._show(seed)

        spec = Subject(transform, clip, Window(1, 1), range(0)).clips[0].sources[0].spec
        names, white, self._steps = named_steps(transform), full_level(spec.dtype), []
        for step in self._root.walk():
            white, title = _white_after(step.original, white), _title(step, names)
            controls = StepControls(step, title, white, max(spec.size), self._update)
            if controls.controls:
                self._steps.append(controls)

        self._seed = widgets.IntText(seed, description="seed", layout={"width": "14em"})
        self._seed.observe(lambda change: self._update(), "value")
        again = widgets.Button(description="Other draws")
        again.on_click(
            lambda button: self._seed.set_trait("value", self._seed.value + options["n"])
        )
        self.widget = widgets.VBox(
            [
                self._preview,
                widgets.HBox([self._seed, again]),
                in_columns([step.widget for step in self._steps]),
                self._message.widget,
                self._code,
            ]
        )

    def _show(self, seed: int) -> None:
        """Rebuild the pipeline and its preview. If either fails, the old ones stay."""
        pipeline = self._root.build()
        shown = preview(pipeline, self._clip, seed=seed, **self._options)
        self._preview.value = shown._repr_html_()
        code = repr(self._root)
        self.pipeline, self.code = (
            pipeline,
            _PIPELINE_NOTE * bool(re.search(r"\bpipeline\b", code)) + code,
        )
        self._code.value = html_text(self.code, _CODE_STYLE)

    def _update(self) -> None:
        for message in (self._message, *(step.message for step in self._steps)):
            message.show(None)
        # Inner steps first: a container would only repeat their errors.
        if all(step.check() for step in reversed(self._steps)):
            try:
                self._show(self._seed.value)
            except Exception as error:  # a callback's error would only reach Jupyter's log
                self._message.show(error)

    def __repr__(self) -> str:
        return self.code

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return {**self.widget._repr_mimebundle_(**options), "text/plain": self.code}


def _title(step: Construction, names: dict[int, Step]) -> str:
    """The step's name. A container also lists its first steps, to tell it from others."""
    if id(step.original) not in names:  # only a user's `draw` reveals it
        return step.kind.__name__
    name, *inner = (names[id(part)].name for part in step.original._walk() if id(part) in names)
    more = ", ..." if len(inner) > 2 else ""
    return f"{name} ({', '.join(inner[:2])}{more})" if inner else name


def _white_after(step: Transform, white: int) -> int:
    """The value of white in the clip after `step`, given its value before."""
    if isinstance(step, ToDtype) and step.scale and isinstance(step.dtype, torch.dtype):
        return full_level(step.dtype)
    return 1 if isinstance(step, ToTensor) else white


def sliders(pipeline: Any, clip: Any, *, n: int = 3, seed: int = 0, **options: Any) -> Sliders:
    """Tune a copy of `pipeline` by eye, in a notebook. Other arguments are those of `preview`."""
    return Sliders(pipeline, clip, seed, {"n": n, **options})
