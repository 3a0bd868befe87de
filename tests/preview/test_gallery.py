"""The gallery is complete, and is what its script makes."""

import re
import runpy
from pathlib import Path

import pytest

import clipaug as ca
from tests.support.catalogue import EXAMPLES

DOCS = Path(__file__).parents[2] / "docs"
SCRIPT = runpy.run_path(str(DOCS / "gallery/make.py"))
ENTRIES = {entry.name: entry for entry in SCRIPT["ENTRIES"]}

HOLD_OTHERS = (
    "Compose Only PerBatch PerCamera RandomApply RandomChoice RandomOrder RandomSubsetApply"
)
CONVERT = "ConvertImageDtype Normalize PILToTensor RGB ToDtype ToImage ToLayout ToPILImage"
CHANGE_TARGETS = "ClampBoundingBoxes ClampKeyPoints ConvertBoundingBoxFormat SanitizeBoundingBoxes"
OTHERS = (
    "Identity Lambda OnBatch LinearTransformation SetClampingMode ToPatches ToPureTensor ToTensor"
)


def test_no_transform_that_changes_the_picture_is_missing():
    kinds = {name: vars(ca).get(name) for name in ca.__all__ if name != "Transform"}
    exported = {n for n, k in kinds.items() if isinstance(k, type) and issubclass(k, ca.Transform)}
    assert len(exported) == len(EXAMPLES)
    without_picture = f"{HOLD_OTHERS} {CONVERT} {CHANGE_TARGETS} {OTHERS}".split()
    assert exported - ENTRIES.keys() == set(without_picture)


def test_the_page_and_its_pictures_are_there():
    assert (DOCS / "gallery.md").read_text() == SCRIPT["page"]()
    pages = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
    used = {
        page.parent / link
        for page in pages
        for link in re.findall(r"\(([\w/]+\.webp)\)", page.read_text())
    }
    assert used == set(DOCS.glob("gallery/*.webp"))
    assert sum(path.stat().st_size for path in used) < 2 << 20


@pytest.mark.parametrize("name", ["CutMix", "KeepObjects", "RandomAutocontrast", "RandomFrameDrop"])
def test_the_script_still_runs(name):
    assert SCRIPT["picture"](ENTRIES[name], ca.example_sample(2)).entropy() > 4
