"""The widgets for one step's arguments. Importing it fails without ipywidgets."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets

from clipaug.plan.text import html_text
from clipaug.tools.sliders.arguments import Construction, Slider, numbers_of, sliders_for
from clipaug.transforms.conversion import Normalize
from clipaug.transforms.policies import TimmRandAugment

_ROW = {"style": {"description_width": "8em"}, "layout": {"width": "auto"}}
# Steps flow into columns, and a range's two numbers get the room that they need.
_STYLE = """<style>
.clipaug-steps { display: block; columns: 330px; flex-shrink: 0 }
.clipaug-steps > * { break-inside: avoid }
.clipaug-steps .widget-slider .widget-readout { min-width: 7.5em; max-width: 7.5em }
</style>"""


def in_columns(boxes: Sequence[Any]) -> Any:
    """Lay the boxes out in a scrolling pane, so that the preview above stays in sight."""
    columns = widgets.VBox(boxes).add_class("clipaug-steps")
    style = widgets.HTML(_STYLE, layout={"display": "none"})
    border = "1px solid var(--jp-border-color2, #ccc)"
    layout = {"max_height": "420px", "border": border, "padding": "0 8px", "margin": "6px 0"}
    return widgets.VBox([style, columns], layout=layout)


class Message:
    """A widget that shows an error, and is hidden when there is none."""

    def __init__(self) -> None:
        self.widget = widgets.HTML()
        self.show(None)

    def show(self, error: Exception | None) -> None:
        style = "color:var(--jp-error-color1,#d32f2f);line-height:1.4"
        self.widget.value = html_text(str(error), style) if error else ""
        self.widget.layout.display = None if error else "none"


class StepControls:
    """One step's widgets. Each writes to the step's arguments, and then calls `changed`."""

    def __init__(
        self, step: Construction, title: str, white: int, side: int, changed: Callable[[], None]
    ) -> None:
        self.step, self.message, self._changed = step, Message(), changed
        self.controls: list[Any] = []
        # The preview undoes Normalize, so its sliders would show nothing.
        for name, value in () if step.kind is Normalize else step.arguments.items():
            if numbers := numbers_of(step.kind, name, step.arguments):
                is_lone = len(numbers) == 1 and not isinstance(value, tuple | list)
                shape = None if is_lone else list if isinstance(value, list) else tuple
                for slider in sliders_for(step.kind, name, numbers, white, side):
                    control = _slider(slider, numbers[slider.items])
                    self._add(control, partial(self._on_slide, name, numbers, shape, slider))
            elif step.kind is TimmRandAugment and name == "config":  # its numbers are in a string
                control = widgets.Text(value, description=name, continuous_update=False, **_ROW)
                self._add(control, partial(self._on_text, name))
        heading = widgets.HTML(html_text(title, "font-weight:bold"))
        self.widget = widgets.VBox([heading, *self.controls, self.message.widget])

    def _add(self, control: Any, write: Callable[[Any], None]) -> None:
        control.observe(lambda change: write(change["new"]), "value")
        self.controls.append(control)

    def _on_text(self, name: str, text: str) -> None:
        self.step.arguments[name] = text
        self._changed()

    def _on_slide(
        self, name: str, numbers: list[float], shape: Any, slider: Slider, new: Any
    ) -> None:
        olds, ends = numbers[slider.items], new if isinstance(new, tuple) else [new]
        moved = [
            old if _is_snap(slider, old, end) else round(end, 10)
            for old, end in zip(olds, ends, strict=True)
        ]
        if moved != olds:
            numbers[slider.items] = moved
            self.step.arguments[name] = shape(numbers) if shape else numbers[0]
            self._changed()

    def check(self) -> bool:
        """Whether the constructor takes the arguments. If not, its error is shown."""
        try:
            self.step.build()
        except (TypeError, ValueError) as error:
            self.message.show(error)
            return False
        return True


def _is_snap(slider: Slider, old: float, new: float) -> bool:
    """Whether a change is only the browser snapping a handle to its nearest step."""
    is_on_step = abs(math.remainder(new - slider.low, slider.step)) < 1e-3 * slider.step
    return new == old or (is_on_step and abs(new - old) < 0.51 * slider.step)


def _slider(slider: Slider, numbers: Sequence[float]) -> Any:
    options = {"min": slider.low, "max": slider.high, "step": slider.step, **_ROW}
    if all(type(number) is int for number in (*numbers, slider.step)):
        kind = widgets.IntRangeSlider if len(numbers) == 2 else widgets.IntSlider
    else:
        kind = widgets.FloatRangeSlider if len(numbers) == 2 else widgets.FloatSlider
        options["readout_format"] = f".{max(-math.floor(math.log10(slider.step)), 0)}f"
    value = tuple(numbers) if len(numbers) == 2 else numbers[0]
    return kind(value=value, description=slider.label, tooltip=slider.label, **options)
