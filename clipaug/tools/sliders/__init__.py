"""Tuning a pipeline by eye, in a notebook."""

from __future__ import annotations

from typing import Any

import torch

from clipaug.plan.spec import full_level
from clipaug.plan.text import html_text
from clipaug.tools.preview import preview
from clipaug.tools.reports import needs
from clipaug.tools.sliders import trials
from clipaug.tools.sliders.arguments import Construction, parse
from clipaug.tools.sliders.names import Names
from clipaug.tools.steps import Step, given_pipeline, given_sample, named_steps
from clipaug.transforms.base import Transform
from clipaug.transforms.conversion import ToDtype, ToTensor

_CODE_STYLE = "font-family:var(--jp-code-font-family,monospace);line-height:1.4;user-select:all"


class Sliders:
    """A preview with sliders, as `sliders` returns it. End a notebook cell with it to show it.

    While the panel shows an error, `pipeline` and `code` keep the last values that worked.

    Attributes:
        pipeline: The tuned pipeline, which the preview shows. It is a new object.
        code: An expression that builds the tuned pipeline, given `ca` and `torch`. It calls your
            functions and classes by their names in the notebook. What has no name there, such
            as a kornia step, it takes from the pipeline that you passed.
        widget: The ipywidgets box, for a layout of your own.
    """

    pipeline: Transform
    code: str
    widget: Any

    def __init__(self, pipeline: Any, clip: Any, seed: int, options: dict[str, Any]) -> None:
        widgets = needs("ipywidgets", "ca.sliders")
        from clipaug.tools.sliders.controls import Message, StepControls, in_columns

        transform, self._clip = given_pipeline("sliders", pipeline), given_sample(clip)
        self._names, self._options = Names(pipeline), options
        self._root = parse(transform, self._names)
        self._preview, self._code = widgets.HTML().add_class("clipaug-preview"), widgets.HTML()
        self._message = Message(self._preview, self._code)
        self._outcomes: dict[int, trials.Outcome] = {}
        self._show(seed)

        self._spec = trials.source_spec(transform, self._clip)
        names, white, self._steps = named_steps(transform), full_level(self._spec.dtype), []
        for step in self._root.walk():
            white, title = _white_after(step.original, white), _title(step, names)
            controls = StepControls(step, title, white, max(self._spec.size), self)
            if controls.controls:
                controls.show_those_that_apply(self._spec)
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
                self._message.widget,
                in_columns([step.widget for step in self._steps]),
                self._code,
            ]
        )

    def _show(self, seed: int) -> None:
        """Rebuild the pipeline and its preview. If either fails, the old ones stay."""
        pipeline, code = self._root.build(), self._names.note() + repr(self._root)
        picture = preview(pipeline, self._clip, seed=seed, **self._options)._repr_html_()
        before, self._outcomes = self._outcomes, trials.outcomes(pipeline, self._clip, seed)
        if picture == self._preview.value and code != self.code:
            note = trials.why_same_picture(before, self._outcomes)
        else:
            note = None
        warning = trials.failures_warning(self._outcomes)
        self._message.show(warning or note, "warning" if warning else "note")
        self.pipeline, self.code, self._preview.value = pipeline, code, picture
        self._code.value = html_text(self._names.imports(code) + code, _CODE_STYLE)

    def _can_draw(self) -> bool:
        try:
            pipeline = self._root.build()
        except (TypeError, ValueError):
            return False
        return not isinstance(trials.outcome(pipeline, self._clip, self._seed.value), Exception)

    def _update(self) -> None:
        try:
            self._show(self._seed.value)
            for step in self._steps:
                step.show_those_that_apply(self._spec)
        except Exception as error:  # a callback's error would only reach Jupyter's log
            self._message.show(f"{error}\nThe preview and the code are out of date.", "error")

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
    """Tune a copy of a pipeline by eye, in a notebook.

    The panel has a preview, a slider for each number that affects the result, and the code for
    what you see, which one click selects. It needs the ``notebook`` extra.

    A line under the preview explains a value that does not work. After each change the panel
    also draws up to 300 plans, for at most a second, and warns if some of them raise. That check
    stops at the first function in the pipeline.

    - Click a slider's number to type one. To go past its end, start from a pipeline that has
      that value.
    - A slider skips values that cannot work, such as sizes that are no multiple of a patch.
    - A number changes only when you move its slider. One that lies between two of its steps,
      such as 4/3, is shown rounded.
    - A None that means no change, such as ``hue=None``, has a slider. Others, such as
      ``max_size=None``, do not. Nor does `Normalize`, since the preview undoes it.
    - Your own subclass of `Transform` gets sliders if it keeps its arguments as attributes of the
      same name. Functions and other callables get none.

    Args:
        pipeline: A transform, one of torchvision's, a function, or a list of those. It is not
            changed.
        clip: A clip, batch or sample that the pipeline takes, or the path of a video.
        n: How many draws the preview shows, from 1 to 64.
        seed: The seed of the first draw. The others have the next seeds.
        **options: Further arguments for `preview`, such as ``height`` or ``steps``.

    Returns:
        A `Sliders` panel, whose `pipeline` and `code` follow the sliders.

    Raises:
        ValueError: If the pipeline fails on the clip before any slider has moved.

    Example:
        >>> panel = ca.sliders(ca.RandomRotation(20), ca.open("run.mp4")[:4], n=1)
        >>> panel.code
        'ca.RandomRotation((-20.0, 20.0))'
    """
    return Sliders(pipeline, clip, seed, {"n": n, **options})
