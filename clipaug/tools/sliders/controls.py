"""A panel's widgets. Importing it fails without ipywidgets."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Protocol

import ipywidgets as widgets

from clipaug.plan.spec import Spec
from clipaug.plan.text import html_text
from clipaug.tools.sliders.arguments import Construction
from clipaug.tools.sliders.scales import Slider, numbers_of, range_of, sliders_for
from clipaug.tools.sliders.trials import nearest_valid
from clipaug.transforms.policies import TimmRandAugment

# A control reports when it is let go. Otherwise a drag that ends on an error would leave the
# preview at whichever value it had passed last.
_ROW = {
    "continuous_update": False,
    "style": {"description_width": "9.5em"},
    "layout": {"width": "auto"},
}
# Steps flow into columns, and a range's two numbers get the room that they need. The preview and
# the controls together fit in the window.
_STYLE = """<style>
.clipaug-steps { display: block; columns: 340px; flex-shrink: 0 }
.clipaug-steps > * { break-inside: avoid }
.clipaug-steps .widget-slider .widget-readout { min-width: 7.5em; max-width: 7.5em }
.clipaug-preview img { max-height: 38vh }
.clipaug-stale { opacity: 0.35 }
</style>"""
_COLOURS = {
    "error": "var(--jp-error-color1,#d32f2f)",
    "warning": "var(--jp-warn-color0,#e65100)",
    "note": "var(--jp-ui-font-color2,#666)",
}


def in_columns(boxes: Sequence[Any]) -> Any:
    """Lay the boxes out in a scrolling pane, so that the preview and message stay in sight."""
    columns = widgets.VBox(boxes).add_class("clipaug-steps")
    style = widgets.HTML(_STYLE, layout={"display": "none"})
    border = "1px solid var(--jp-border-color2, #ccc)"
    layout = {"max_height": "36vh", "border": border, "padding": "0 8px", "margin": "6px 0"}
    return widgets.VBox([style, columns], layout=layout)


class Message:
    """Says what is wrong with the pipeline, and dims the widgets that an error leaves stale."""

    def __init__(self, *results: Any) -> None:
        # A fixed height keeps the sliders from moving when a message appears.
        self.widget, self._results = widgets.HTML(layout={"min_height": "4.2em"}), results

    def show(self, text: str | None, level: Literal["error", "warning", "note"]) -> None:
        style = f"color:{_COLOURS[level]};line-height:1.4"
        self.widget.value = html_text(text, style) if text else ""
        for result in self._results:
            (result.add_class if level == "error" else result.remove_class)("clipaug-stale")


class Panel(Protocol):
    def _can_draw(self) -> bool: ...

    def _update(self) -> None: ...


class StepControls:
    """One step's widgets. Each writes to the step's arguments, and then updates the panel."""

    def __init__(self, step: Construction, title: str, white: int, side: int, panel: Panel) -> None:
        self.step, self._panel = step, panel
        self.controls: list[tuple[str, Any]] = []  # each with its argument's name
        for name, value in step.arguments.items():
            if numbers := numbers_of(step.kind, name, step.arguments):
                is_lone = len(numbers) == 1 and not isinstance(value, tuple | list)
                shape = None if is_lone else list if isinstance(value, list) else tuple
                for slider in sliders_for(step.kind, name, numbers, white, side):
                    control = _slider(slider, numbers[slider.items])
                    self._add(name, control, partial(self._on_slide, name, numbers, shape, slider))
            elif step.kind is TimmRandAugment and name == "config":  # its numbers are in a string
                control = widgets.Text(value, description=name, **_ROW)
                self._add(name, control, partial(self._on_text, name))
        self._heading = widgets.HTML(html_text(title, "font-weight:bold"))
        self.widget = widgets.VBox()

    def show_those_that_apply(self, spec: Spec) -> None:
        """Leave out controls that the step ignores, such as `stride` beside `fps`."""
        step, shown = self.step.build(), []
        for name, control in self.controls:
            declared = range_of(type(step), name)
            if not (declared and declared.applies) or declared.applies(step, spec):
                shown.append(control)
        self.widget.children = [self._heading, *shown] if shown else []

    def _add(self, name: str, control: Any, write: Callable[[Any], None]) -> None:
        control.observe(lambda change: write(control), "value")
        self.controls.append((name, control))

    def _on_text(self, name: str, control: Any) -> None:
        self.step.arguments[name] = control.value
        self._panel._update()

    def _on_slide(
        self, name: str, numbers: list[float], shape: Any, slider: Slider, control: Any
    ) -> None:
        def write(*values: float) -> None:
            numbers[slider.items] = values
            self.step.arguments[name] = shape(numbers) if shape else numbers[0]

        def is_valid(value: int) -> bool:
            write(value)
            return self._panel._can_draw()

        olds = numbers[slider.items]
        ends = control.value if isinstance(control.value, tuple) else [control.value]
        moved = sorted(  # since rounding one end may take it past the other
            old if _is_snap(slider, old, end) else round(end, 10)
            for old, end in zip(olds, ends, strict=True)
        )
        if moved == olds:
            return
        if isinstance(control, widgets.IntSlider):
            span = range(control.min, control.max + 1, control.step)
            write(valid := nearest_valid(is_valid, int(olds[0]), control.value, span))
            control.value = valid  # this comes back here, and finds that nothing has moved
        else:
            write(*moved)
        self._panel._update()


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
