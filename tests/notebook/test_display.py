"""Results as a notebook and a terminal show them."""

import base64
import html
import io
import re
import sys

import pytest
from PIL import Image

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(4, 3, 30, 40)
AUG = ca.Compose([ca.RandomResizedCrop(16), ca.ColorJitter(0.4, 0.4, 0.4, 0.1), ca.ToTensor()])
AWKWARD = r"<img src=x> & $\frac$"


def _awkward():
    def function(clip):
        return clip

    function.__name__ = AWKWARD
    return ca.Compose([ca.Lambda(function, pixels_only=True)])


@pytest.mark.parametrize(
    "show",
    [
        lambda: ca.explain(ca.Identity(), {"video": CLIP, AWKWARD[:13]: ca.Mask(CLIP[:, 0])}),
        lambda: ca.explain(_awkward(), CLIP),
        lambda: ca.survey(_awkward(), CLIP, n=2),
        lambda: ca.profile(_awkward(), CLIP, n=1),
        lambda: ca.MixUp(labels_getter=_awkward().transforms[0]).sample(CLIP[None])[0],
    ],
)
def test_text_stays_text_in_any_theme(show):
    page = (result := show())._repr_html_()
    assert AWKWARD[:13] in repr(result)
    assert html.escape(AWKWARD[:13]) in page
    assert "<img src=x" not in page
    assert not re.search("color:|background", page)


@pytest.mark.parametrize("tool", [ca.survey, ca.profile])
def test_a_report_is_a_table_and_a_chart(tool):
    report = tool(AUG, CLIP, n=3)
    page = report._repr_html_()
    assert "ColorJitter" in repr(report)
    assert "ColorJitter" in page
    chart = Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,(.*?)"', page)[1])))
    assert chart.width > 500
    bars = [axes for axes in report.plot().axes if "ColorJitter" in str(axes.get_yticklabels())]
    values = report.fired.values() if tool is ca.survey else [each.ms for each in report.stages]
    assert [bar.get_width() for bar in bars[0].patches] == list(values)


def test_a_plan_shows_what_each_op_gives():
    cells = re.findall(r"<td.*?>(.*?)</td>", AUG.sample(CLIP, seed=0)._repr_html_())
    assert cells[2].startswith("Resize(height=16")
    assert (cells[3], cells[-1]) == ("4x3x16x16 uint8", "4x3x16x16 float32")


def test_terminal_lines_are_short():
    assert not re.search(r"[1-9]\d{5}", repr(AUG.sample(CLIP, seed=0)))
    stages = repr(ca.explain(AUG, CLIP)).split("stages")[1].splitlines()
    assert max(map(len, stages)) <= 100


def test_a_missing_extra_names_the_command(monkeypatch):
    for module in ("ipywidgets", "matplotlib.figure"):
        monkeypatch.setitem(sys.modules, module, None)
    report, command = ca.survey(AUG, CLIP, n=2), 'pip install -e ".[notebook]"'
    for use in (report.plot, ca.profile(AUG, CLIP, n=1).plot, lambda: ca.sliders(AUG, CLIP)):
        with pytest.raises(ImportError, match=re.escape(command)):
            use()
    assert html.escape(command) in report._repr_html_()
    assert "<table" in report._repr_html_()


def _line(explanation, title):
    return re.search(rf"^{title} +(.*)", repr(explanation), re.MULTILINE)[1]


def _shape(value):
    return "x".join(map(str, value.shape)) + " "


ARRAY = CLIP.permute(0, 2, 3, 1).numpy()
SMALL, TO_CTHW = ca.Resize((10, 12)), ca.ToLayout("CTHW")


@pytest.mark.parametrize(
    ("steps", "layout", "clip"),
    [
        ([SMALL], None, CLIP),
        ([SMALL, TO_CTHW], None, CLIP),
        ([SMALL], None, ARRAY),
        ([SMALL, ca.ToTensor()], None, ARRAY),
        ([SMALL], "CTHW", CLIP.transpose(0, 1)),
        ([SMALL], "THWC", CLIP.permute(0, 2, 3, 1)),
        ([SMALL], None, noise(2, 4, 3, 30, 40)),
        ([SMALL, TO_CTHW], None, noise(2, 4, 3, 30, 40)),
        ([ca.FiveCrop(8), TO_CTHW], None, CLIP),
        ([SMALL], None, CLIP[0]),
        ([SMALL], None, ARRAY[0]),
        ([ca.UniformTemporalSubsample(2), TO_CTHW], None, CLIP[0]),
    ],
)
def test_shapes_are_those_that_the_caller_sees(steps, layout, clip):
    pipeline = ca.Compose(steps, layout=layout)
    explanation, result = ca.explain(pipeline, clip), pipeline(clip)
    first_view = result[0] if isinstance(result, tuple) else result
    assert _line(explanation, "input").startswith(_shape(clip))
    assert _line(explanation, "output").startswith(_shape(first_view))
    assert ca.profile(pipeline, clip, n=1).source.startswith(_shape(clip))
    assert f"keep of {_shape(clip)}" in repr(ca.survey(pipeline, clip, n=1))


def test_explain_describes_lists():
    clips = [CLIP, CLIP[..., :20]]
    explanation = ca.explain([SMALL, TO_CTHW], clips)
    assert _line(explanation, "input").startswith("a list of 2 clips, the first 4x3x30x40 uint8")
    assert _line(explanation, "output") == "2x3x4x10x12 uint8, a tensor in BCTHW"
    assert "would raise" in _line(ca.explain(ca.Identity(), clips), "output")
    images = _line(ca.explain([SMALL, ca.ToPILImage()], CLIP), "output")
    assert images == "4 PIL images of 10x12 with 3 channels of uint8"
