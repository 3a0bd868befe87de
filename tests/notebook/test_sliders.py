"""Moving sliders, from Python's side of the widgets."""

import html
import pickle
import re
import sys
from functools import partial

import ipywidgets as widgets
import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import clipaug as ca
from clipaug.tools.sliders import trials
from tests.support.catalogue import EXAMPLES, OPAQUE, WITH_TENSOR, clip_for, sample_for
from tests.support.clips import noise
from tests.support.recipes import small_recipe

CLIP = noise(2, 3, 40, 48)
SMALL = {"n": 1, "height": 32}


def _within(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _within(child)


def _controls(panel, label):
    return [each for each in _within(panel.widget) if getattr(each, "description", "") == label]


def _sliders(panel):
    return [each for each in _within(panel.widget) if hasattr(each, "readout")]


def _texts(widget):
    return "".join(each.value for each in _within(widget) if isinstance(each, widgets.HTML))


def _picture(panel):
    return re.search(r'src="(.*?)"', _texts(panel.widget))[1]


def _evaluated(panel, **names):
    return eval(panel.code, {"ca": ca, "torch": torch, **names})


def _message(panel):
    return html.unescape(re.sub("<.*?>", "", panel.widget.children[2].value))


def _is_stale(panel):
    dimmed = [each for each in _within(panel.widget) if "clipaug-stale" in each._dom_classes]
    assert bool(dimmed) == ("out of date" in _message(panel))
    return bool(dimmed)


def test_a_slider_changes_the_preview_the_code_and_a_copy():
    jitter = ca.RandomApply([ca.PerFrame(ca.ColorJitter(0.4))], 1.0)
    given = ca.Compose([ca.RandomResizedCrop(16), jitter, ca.ToDtype(torch.float32, True)])
    stored, panel = pickle.dumps(given), ca.sliders(given, CLIP, **SMALL)
    for label, value in (("scale", (0.2, 0.3)), ("size width", 20), ("hue", (0.2, 0.4))):
        before = _picture(panel)
        _controls(panel, label)[0].value = value
        assert _picture(panel) != before

    jitter = ca.RandomApply([ca.PerFrame(ca.ColorJitter(0.4, hue=(0.2, 0.4)))], 1.0)
    wanted = ca.Compose([ca.RandomResizedCrop((16, 20), (0.2, 0.3)), jitter, given.transforms[2]])
    assert repr(panel.pipeline) == repr(_evaluated(panel)) == repr(wanted)
    assert _picture(panel) in ca.preview(wanted, CLIP, **SMALL)._repr_html_()
    assert "hue=(0.2, 0.4)" in _texts(panel.widget)
    assert pickle.dumps(given) == stored
    assert not {*map(id, given._walk())} & {*map(id, panel.pipeline._walk())}


def test_other_draws():
    panel = ca.sliders(crop := ca.RandomCrop(9), CLIP, n=2, seed=5, height=32)
    _controls(panel, "Other draws")[0].click()
    assert _picture(panel) in ca.preview(crop, CLIP, 2, seed=7, height=32)._repr_html_()


def test_the_end_that_was_not_moved_stays_off_the_steps():
    panel = ca.sliders(ca.RandomResizedCrop(8), CLIP, **SMALL)
    _controls(panel, "ratio")[0].value = (0.30000000000000004, 1.33)
    assert panel.pipeline.ratio == (0.3, 4 / 3)


def test_being_shown_changes_nothing():
    steps = [ca.RandomHorizontalFlip(1 / 3), ca.RandomRotation(2.25), ca.RandomInvert(0.125)]
    steps += [ca.GaussianBlur(5, (1e-5, 1.234567)), ca.ColorJitter(0.123456), ca.RandomAffine(200)]
    given = ca.Compose([*steps, ca.RandomChoice([ca.Identity()] * 3)])
    panel = ca.sliders(given, CLIP, **SMALL)
    code, pipeline = panel.code, panel.pipeline
    for slider in _sliders(panel):  # as a browser does
        ends = slider.value if isinstance(slider.value, tuple) else (slider.value,)
        ends = [slider.min + round((end - slider.min) / slider.step) * slider.step for end in ends]
        slider.value = ends if len(ends) == 2 else ends[0]
    assert panel.pipeline is pipeline
    assert (panel.code, repr(pipeline)) == (code, repr(given))
    assert [each.value for each in _controls(panel, "p")] == pytest.approx([0.33, 0.125])
    _controls(panel, "p")[0].value = 0.331  # typed
    assert panel.pipeline.transforms[0].p == 0.331


def _halve(clip):
    return clip // 2


@pytest.mark.parametrize("given", [_halve, [_halve], v2.Compose([_halve]), [torch.clone]])
def test_code_runs_with_a_function_that_the_notebook_has_no_name_for(given):
    panel = ca.sliders(given, CLIP, **SMALL)
    assert torch.equal(_evaluated(panel)(CLIP), panel.pipeline(CLIP))


_CELL = """
import clipaug, kornia.augmentation as K, numpy

def darken(clip):
    return clip // 2

class Square(clipaug.Transform):
    def __init__(self, side):
        super().__init__()
        self.side = side

    def draw(self, rng, spec):
        return clipaug.CenterCrop(self.side)

def adding(amount):
    return lambda clip: clip + amount

plain = clipaug.Compose([darken, lambda clip: clip + 1, lambda clip: clip + 2, Square(9)])
foreign = clipaug.Compose([K.RandomBoxBlur(p=1.0), adding(3), clipaug.ToDtype(clip.dtype)])
"""


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """The variables of a notebook that has run `_CELL`."""
    monkeypatch.setitem(sys.modules, "__main__", module := type(sys)("__main__"))
    (path := tmp_path / "cell.py").write_text(_CELL)
    module.clip = CLIP
    exec(compile(_CELL, path, "exec"), vars(module))
    return vars(module)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("plain", ["(darken)", "(lambda clip: clip + 1)", "(lambda clip: clip + 2)", " Square(9)"]),
        ("foreign", ["foreign.transforms[0]", "foreign.transforms[1]", "import torch"]),
    ],
)
def test_copied_code_runs_in_the_notebook(notebook, name, parts):
    panel = ca.sliders(notebook[name], CLIP, **SMALL)
    copied = html.unescape(re.sub("<.*?>", "", panel.widget.children[-1].value))
    assert [part for part in parts if part not in copied] == []
    exec(copied, notebook)
    assert torch.equal(eval(panel.code, notebook)(CLIP, seed=1), notebook[name](CLIP, seed=1))


def test_code_names_a_function_by_its_module(notebook):
    given = ca.Lambda(np.negative, np.ndarray, pixels_only=True)
    code = "ca.Lambda(numpy.negative, numpy.ndarray, pixels_only=True)"
    assert ca.sliders(given, CLIP, **SMALL).code == code


def test_a_refused_value_shows_its_error_and_keeps_what_was_good():
    panel = ca.sliders(ca.RandomApply([ca.RandomResize(10, 20)]), CLIP, **SMALL)
    picture, code, (least,) = _picture(panel), panel.code, _controls(panel, "min_size")
    least.value = 30
    assert "RandomResize: max_size must be an integer from 31" in _message(panel)
    assert _is_stale(panel)
    assert _texts(panel.widget).count("must be") == 1
    assert (_picture(panel), panel.code, repr(panel.pipeline)) == (
        *(picture, code),
        code.replace("ca.", "").replace("10, 20", "min_size=10, max_size=20"),
    )
    _controls(panel, "max_size")[0].value = 40
    assert not _is_stale(panel)
    assert "RandomResize(30, 40)" in panel.code


def test_a_value_that_does_not_suit_the_clip_is_reported():
    panel = ca.sliders(ca.RandomCrop(16), CLIP, **SMALL)
    picture = _picture(panel)
    _controls(panel, "size height")[0].value = 41
    assert "cannot take 41x16" in _message(panel)
    assert _is_stale(panel)
    assert (_picture(panel), panel.pipeline.size) == (picture, (16, 16))
    with pytest.raises(ValueError, match="cannot take 41x41"):
        ca.sliders(ca.RandomCrop(41), CLIP)


def test_draws_that_the_preview_does_not_show_are_tried():
    given = ca.Compose([ca.RandomResize(20, 30), ca.RandomCrop(20)])
    resize = ca.Compose(given.transforms[:1])
    seed = next(seed for seed in range(99) if resize(CLIP, seed=seed).shape[-2] > 25)
    panel = ca.sliders(given, CLIP, seed=seed, **SMALL)
    assert _message(panel) == ""
    _controls(panel, "size height")[0].value = 24
    assert not _is_stale(panel)
    found = re.search(r"raises on (\d+) of (\d+) draws. With seed (\d+)", _message(panel))
    failed, count, first = map(int, found.groups())
    raising = [at for at in range(seed, seed + count) if _raises(panel.pipeline, at)]
    assert (failed, first) == (len(raising), raising[0])


def _raises(pipeline, seed):
    try:
        pipeline.sample(CLIP, seed=seed)
    except ValueError:
        return True
    return False


def test_a_change_that_the_preview_does_not_show_is_explained():
    steps = [ca.RandomInvert(0.0), ca.RandomApply([ca.CenterCrop(8)], 0.0)]
    panel = ca.sliders(steps, CLIP, **SMALL)
    _controls(panel, "size width")[0].value = 9
    assert _message(panel).startswith("That changed none of")
    _controls(panel, "p")[0].value = 0.2
    assert re.match(r"The preview looks the same, but that changed [1-9]", _message(panel))


def test_only_controls_that_act_are_shown(example_files):
    video, by_rate = ca.open(example_files / "run.mp4"), ca.RandomTemporalCrop(2, fps=6)
    steps = [by_rate, ca.KeepObjects(ca.RandomCrop(32))]
    panel = ca.sliders(steps, video, **SMALL)
    labels = ["num_frames", "fps", "size height", "size width", "padding"]
    assert [slider.description for slider in _sliders(panel)] == labels
    _controls(panel, "padding")[0].value = 4
    assert _controls(panel, "fill")

    by_rate.source_fps = 6
    panel = ca.sliders(steps, (CLIP, ca.Mask(CLIP[:, 0])), **SMALL)
    assert _controls(panel, "source_fps")
    assert _controls(panel, "tries")


@pytest.mark.parametrize(
    ("label", "moved_to", "rests_at"),
    [
        ("size height", 17, 24),
        ("size height", 15, 8),
        ("size height", 35, 32),
        ("size height", 1, 8),
        ("size height", 511, 512),
        ("num_frames", 3, 4),
        ("patch_size width", 9, 16),
        ("patch_size width", 64, 16),
    ],
)
def test_a_slider_skips_values_that_cannot_work(label, moved_to, rests_at):
    frames = ca.RandomTemporalCrop(2, if_short="loop")
    panel = ca.sliders([frames, ca.Resize((16, 16)), ca.TubeMask(0.5, 8)], CLIP, **SMALL)
    (slider,), code = _controls(panel, label), panel.code
    slider.value = moved_to
    assert slider.value == rests_at
    assert not _is_stale(panel)
    assert panel.code != code


@pytest.fixture
def no_pictures(monkeypatch):
    """A stand-in for the preview that still raises what a draw raises."""
    shown = ca.preview(ca.Identity(), CLIP, **SMALL)

    def preview(pipeline, clip, seed, **options):
        if isinstance(result := trials.outcome(pipeline, clip, seed), Exception):
            raise result
        return shown

    monkeypatch.setattr("clipaug.tools.sliders.preview", preview)
    monkeypatch.setattr(trials, "_MOST_DRAWS", 2)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("name", ca.recipes.names())
def test_each_slider_of_a_recipe_has_other_values_that_work(name, example_files):
    panel = ca.sliders(small_recipe(name), ca.open(example_files / "run.mp4"), **SMALL)
    for slider in _sliders(panel):
        old, code = slider.value, panel.code
        if isinstance(old, tuple):
            values = [(slider.min, old[1]), (old[0], slider.max), (old[0], old[0])]
        else:
            values = [old - slider.step, old + slider.step]
        codes = set()
        for value in values:
            slider.value = value
            codes.add(panel.code)
            slider.value = old
        assert codes - {code}, slider.description
        assert not _is_stale(panel)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    "given",
    [*EXAMPLES, ca.recipes.raft()],
    ids=lambda each: type(each).__name__,
)
def test_every_number_has_a_slider_that_gives_code(given):
    panel = ca.sliders(given, sample_for(given, clip_for(given)[None]), **SMALL)
    assert repr(_evaluated(panel)) == repr(given)
    assert ("unnamed" in panel.code) == isinstance(given, OPAQUE | WITH_TENSOR)
    labels = {re.split(r"[ \[]", slider.description)[0] for slider in _sliders(panel)}
    if isinstance(given, ca.Normalize):  # which the preview undoes
        assert not labels
        return
    for name, value in vars(given).items():
        first = value[0] if isinstance(value, tuple | list) and value else value
        may_lack = name in ("keys", "num_classes", "fill", "stride", "tries", "indices")
        assert name in labels or may_lack or type(first) not in (int, float)

    for slider in _sliders(panel):
        old, code = slider.value, panel.code
        ends = [slider.max, slider.min]
        near = [] if isinstance(old, tuple) else [old + slider.step, old - slider.step]
        for value in [(slider.min, slider.max)] if isinstance(old, tuple) else near + ends:
            slider.value = value
            if panel.code != code:
                break
        assert panel.code != code or slider.value == old, slider.description
        assert repr(_evaluated(panel)) == repr(panel.pipeline)
        slider.value = old


@pytest.mark.usefixtures("no_pictures")
def test_bounds_suit_the_argument_and_the_clip():
    steps = [ca.RandomSolarize(128), ca.ToTensor(), ca.RandomSolarize(0.5), ca.GaussianBlur(5)]
    panel = ca.sliders(ca.Compose([*steps, ca.RandomRotation(170)]), CLIP)
    assert [each.max for each in _controls(panel, "threshold")] == [255, 1]
    assert {(each.min, each.max) for each in _controls(panel, "p")} == {(0, 1)}
    assert [(each.min, each.step) for each in _controls(panel, "kernel_size x")] == [(1, 2)]
    assert _controls(panel, "degrees")[0].value == (-170, 170)


def test_the_numbers_in_a_timm_string():
    panel = ca.sliders(ca.TimmRandAugment(), CLIP, **SMALL)
    _controls(panel, "config")[0].value = "<b>"
    assert "&lt;b&gt;" in _texts(panel.widget)
    _controls(panel, "config")[0].value = "rand-m3"
    assert panel.pipeline.config == "rand-m3"


class Square(ca.Transform):
    def __init__(self, side, note="<script>"):
        super().__init__()
        self.side, self.note = side, note

    def draw(self, rng, spec):
        return ca.CenterCrop(self.side)


class Doubled(Square):
    def __init__(self, side):
        super().__init__(2 * side)


def test_steps_of_ones_own():
    steps = [Doubled(15), Square(20, "<i>"), lambda clip: 255 - clip, v2.RandomCrop(12)]
    given = ca.Compose(steps, keys={"boxes": partial(ca.Boxes, format="xywh")})
    panel = ca.sliders(given, CLIP, **SMALL)
    (side,) = _controls(panel, "side")  # Doubled(self.side) would be another step
    side.value = 14
    assert "Square(14, note=" in panel.code
    assert f"from {__name__} import Square" in _texts(panel.widget)
    assert "<i>" not in _texts(panel.widget)
    wanted = ca.Compose([steps[0], Square(14), *steps[2:]])(CLIP, seed=1)
    for tuned in (panel.pipeline, _evaluated(panel, Square=Square)):
        assert torch.equal(tuned(CLIP, seed=1), wanted)
