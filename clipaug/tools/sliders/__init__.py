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

_CODE = "font-family:var(--jp-code-font-family,monospace);line-height:1.4;user-select:all"
_KEPT = "# `pipeline` is the one that you gave to ca.sliders.\n"


class Sliders:
    """`pipeline` and `code` are those of the preview. `widget` is what a notebook shows."""

    pipeline: Transform
    code: str

    def __init__(self, pipeline: Any, clip: Any, seed: int, options: dict[str, Any]) -> None:
        widgets = needs("ipywidgets", "ca.sliders")
        from clipaug.tools.sliders.controls import Message, StepControls, in_columns

        transform, clip = given_pipeline("sliders", pipeline), given_sample(clip)
        self._root, self._clip, self._options = parse(transform, pipeline), clip, options
        self._preview, self._code, self._message = widgets.HTML(), widgets.HTML(), Message()
        self._show(seed)

        spec = Subject(transform, clip, Window(1, 1), range(0)).clips[0].specs[0]
        names, top, self._steps = named_steps(transform), full_level(spec.dtype), []
        for step in self._root.walk():
            top, title = _white_after(step.original, top), _title(step, names)
            controls = StepControls(step, title, top, max(spec.size), self._update)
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
        """Nothing changes unless all of it works."""
        pipeline = self._root.build()
        shown = preview(pipeline, self._clip, seed=seed, **self._options)
        self._preview.value = shown._repr_html_()
        code = repr(self._root)
        self.pipeline, self.code = pipeline, _KEPT * bool(re.search(r"\bpipeline\b", code)) + code
        self._code.value = html_text(self.code, _CODE)

    def _update(self) -> None:
        for message in (self._message, *(step.message for step in self._steps)):
            message.show(None)
        # Inner steps first: a container would only repeat their errors.
        if all(step.check() for step in reversed(self._steps)):
            try:
                self._show(self._seed.value)
            except Exception as error:  # raised, it would go to a log that nobody has open
                self._message.show(error)

    def __repr__(self) -> str:
        return self.code

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return {**self.widget._repr_mimebundle_(**options), "text/plain": self.code}


def _title(step: Construction, names: dict[int, Step]) -> str:
    """A container is told from its like by what it holds."""
    own, *held = (names[id(each)].name for each in step.original._walk() if id(each) in names)
    more = ", ..." if len(held) > 2 else ""
    return f"{own} ({', '.join(held[:2])}{more})" if held else own


def _white_after(step: Transform, top: int) -> int:
    if isinstance(step, ToDtype) and step.scale and isinstance(step.dtype, torch.dtype):
        return full_level(step.dtype)
    return 1 if isinstance(step, ToTensor) else top


def sliders(pipeline: Any, clip: Any, *, n: int = 3, seed: int = 0, **options: Any) -> Sliders:
    """Tune a copy of `pipeline` by eye, in a notebook. Other arguments are those of `preview`."""
    return Sliders(pipeline, clip, seed, {"n": n, **options})
