"""Every tool takes its pipeline and clip in the same way."""

from functools import partial

import kornia.augmentation as K
import pytest
from PIL import Image
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(2, 3, 40, 48)
TOOLS = {
    "preview": partial(ca.preview, n=1, height=32),
    "sliders": partial(ca.sliders, n=1, height=32),
    "explain": ca.explain,
    "survey": partial(ca.survey, n=1),
    "profile": partial(ca.profile, n=1),
}
every_tool = pytest.mark.parametrize("tool", TOOLS)


@every_tool
def test_a_list_of_steps_and_a_path(tool, tmp_path):
    Image.new("RGB", (48, 40)).save(tmp_path / "0.png")
    assert repr(TOOLS[tool]([ca.RandomCrop(40), v2.Resize(8)], tmp_path))
    with pytest.raises(ValueError, match="cannot take 41x41 from frames of 40x48"):
        TOOLS[tool]([ca.RandomCrop(41)], str(tmp_path))


def test_explain_knows_a_lazy_clip(tmp_path):
    Image.new("RGB", (48, 40)).save(tmp_path / "0.png")
    assert "a lazy clip" in repr(ca.explain(ca.Resize(8), tmp_path)).splitlines()[0]


def test_the_seeds_of_other_steps_are_those_of_a_compose():
    crop = v2.RandomCrop(9)
    given = crop, [crop], ca.Compose([crop])
    assert len({repr(ca.explain(own, CLIP, seed=3)) for own in given}) == 1


@every_tool
@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (ca.recipes.x3d, r"Call it: ca\.recipes\.x3d\(\)"),
        ("x3d", r"'x3d' first.*ca\.recipes"),
        ([K.VideoSequential(K.RandomInvert())], "steps straight into a ca.Compose"),
    ],
    ids=["recipe", "name", "kornia"],
)
def test_what_is_no_pipeline(tool, given, advice):
    with pytest.raises(TypeError, match=f"{tool}.*{advice}"):
        TOOLS[tool](given, CLIP)
