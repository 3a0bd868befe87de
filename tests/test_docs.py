"""What the docs, notebooks and demo show really runs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import clipaug as ca

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def _code(path):
    if path.suffix == ".md":
        return re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL)
    cells = json.loads(path.read_text())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize(
    "path", [p for p in (*PAGES, *ROOT.glob("notebooks/*.ipynb")) if _code(p)], ids=lambda p: p.name
)
def test_code_runs(path):
    names = {"__name__": "example"}
    for block in _code(path):
        exec(block, names)
    assert names["ca"] is ca


def test_every_export_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    names = [*ca.__all__, *ca.functional.__all__]
    assert [name for name in names if not re.search(rf"`(ca\.)?{name}\b", text)] == []


def _demo(*arguments):
    command = [sys.executable, ROOT / "examples/demo.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("source", ["", "bike", "video_90.mov"])
def test_demo(source, tmp_path, request):
    arguments = [request.getfixturevalue("media") / source] if source else []
    assert _demo(*arguments, "--output", tmp_path).returncode == 0
    assert Image.open(tmp_path / "before_after.png").entropy() > 4
    assert "torchvision" in (tmp_path / "timing.txt").read_text()


def test_demo_names_a_bad_source(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    finished = _demo(tmp_path / "notes.mp4")
    assert finished.returncode == 1
    assert "notes.mp4: cannot be read as a video" in finished.stderr
