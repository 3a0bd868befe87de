"""The notebooks' links, and claims that running them once does not check."""

import re
from pathlib import Path

import nbformat
import pytest

import clipaug as ca

FOLDER = Path(__file__).parents[2] / "notebooks"


def _cells(path, kind):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == kind]


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.name)
def test_relative_links_exist(path):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", "\n".join(_cells(path, "markdown")))
    assert links
    for link in links:
        name, _, anchor = link.partition("#")
        target = (FOLDER / name).resolve()
        assert target.is_file(), link
        assert target.is_relative_to(FOLDER.parent.resolve()), link  # Jupyter serves no more
        assert not anchor or anchor in _anchors(target), link


def test_the_keep_objects_example_gives_one_size(monkeypatch):
    code = _cells(FOLDER / "boxes_masks_flow.ipynb", "code")
    (cell,) = [source for source in code if "KeepObjects" in source]
    sample, previewed = ca.example_sample(12), []
    tracked = {key: sample[key] for key in ("video", "boxes")}
    monkeypatch.setattr(ca, "preview", lambda pipeline, *_, **__: previewed.append(pipeline))
    exec(cell, {"ca": ca, "tracked": tracked})
    sizes = {previewed[0].sample(tracked, seed=seed).output_size for seed in range(200)}
    assert sizes == {(224, 224)}
