"""What the docs, notebooks and demo show really runs."""

import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import hydra
import nbformat
import pytest
import yaml
from nbclient import NotebookClient
from PIL import Image

import clipaug as ca
from tests.support.videos import write_talk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def _code(path):
    return re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL)


@pytest.mark.parametrize("path", [page for page in PAGES if _code(page)], ids=lambda p: p.name)
@pytest.mark.usefixtures("example_folder", "fresh_accelerate")
def test_code_runs(path, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # its import would ask the network
    names = {"__name__": "example"}
    for block in _code(path):
        exec(block, names)
    assert names["ca"] is ca


@pytest.mark.parametrize(
    ("name", "video_start", "sound_start", "codec"),
    [("a.mkv", 0.4, 0.1, "pcm_s16le"), ("a.ts", 1.4, 1.7, "aac"), ("a.mp4", 0, 0, "aac")],
)
@pytest.mark.usefixtures("example_folder")
def test_the_guide_keeps_sound_in_step(name, video_start, sound_start, codec):
    names = {}
    for block in _code(ROOT / "docs/segments.md"):
        exec(block, names)
    video = ca.open(write_talk(name, video_start, sound_start, codec))
    sound, aug = names["sound_of"](name, video), ca.RandomTemporalCrop(30)
    for seed in range(4):
        frames, heard = aug(video.between(1.0, 3.0), sound, seed=seed)
        flash = int(frames.flatten(1).float().mean(1).argmax()) / 25
        tone = (heard.data.abs() > 0.3).nonzero()[[0, -1], 0] / heard.rate
        assert tone.tolist() == pytest.approx([flash, flash + 0.04], abs=0.002)


def test_the_guides_configs_load():
    by_hand, for_hydra = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/configs.md").read_text(), re.S
    )
    assert len(ca.from_dict(yaml.safe_load(by_hand)).transforms) == 4
    assert len(hydra.utils.instantiate(yaml.safe_load(for_hydra)).transforms) == 2


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.name)
def test_notebook_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    assert "widgets" not in notebook.metadata

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in cells for output in cell.outputs]
    # A display method that raises does not fail its cell.
    assert [output for output in outputs if output.output_type == "error"] == []
    assert any("text/html" in output.get("data", ()) for output in outputs)


@pytest.mark.parametrize("path", PAGES, ids=lambda p: p.name)
def test_the_names_on_a_page_exist(path):
    for name in re.findall(r"`ca\.([\w.]*\w)", path.read_text()):
        assert attrgetter(name)(ca) is not None


def test_completion_offers_only_the_exports():
    assert set(dir(ca)) == {*ca.__all__, "__version__", "open"}
    assert set(dir(ca.functional)) == set(ca.functional.__all__)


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


@pytest.mark.parametrize(("name", "trap"), [("open", "SIGBUS"), ("Resize", "cv2.INTER_AREA")])
def test_traps_that_no_error_can_reveal_are_named(name, trap):
    assert trap in getattr(ca, name).__doc__
