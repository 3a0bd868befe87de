"""What 0.1.0 drew, computed, pickled and exported still holds. See tests/stored/record.py."""

import functools
import importlib
import json
import pickle

import pytest
import torch

from tests.stored import record

STORED = record.stored_pickles()
VALUES = json.loads(record.VALUES.read_text())
API = json.loads(record.API.read_text())

built_cases = functools.cache(record.built_cases)


def _changed(found, wanted):
    return {key: (v, wanted[key]) for key, v in found.items() if not record.agree(v, wanted[key])}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("released"))
        record.make_files()
    return folder


@pytest.mark.parametrize("name", STORED["cases"])
def test_stored_pipelines_draw_and_give_the_same(name):
    found = record.run_case(pickle.loads(STORED["cases"][name]))
    assert found.keys() == VALUES[name].keys()
    assert not _changed(found, VALUES[name])


@pytest.mark.parametrize("name", [n for n in STORED["cases"] if not n.startswith("transform")])
def test_pipelines_built_now_draw_and_give_the_same(name):
    case = pickle.loads(STORED["cases"][name]) | {"pipeline": built_cases()[name]["pipeline"]}
    assert not _changed(record.run_case(case, ("clip",)), VALUES[name])


@pytest.mark.parametrize("name", STORED["objects"])
def test_stored_objects_still_work(name, files, monkeypatch):
    monkeypatch.chdir(files)
    assert not _changed({"object": record.use_object(STORED["objects"][name])}, VALUES[name])


def _positional(parameters):
    return [each for each in parameters if each.startswith("POSITIONAL")]


@pytest.mark.parametrize("module", ["clipaug", "clipaug.functional", "clipaug.recipes"])
def test_names_and_parameters_remain(module):
    imported = importlib.import_module(module)
    for key, wanted in API.items():
        home, path = key.split(":")
        if home != module:
            continue
        value = functools.reduce(getattr, path.split("."), imported)
        assert "." in path or path in (*imported.__all__, "open", "__version__"), key
        if wanted is None:
            continue
        ours = record.parameters(value)
        assert set(wanted) <= set(ours), key
        assert _positional(ours)[: len(_positional(wanted))] == _positional(wanted), key
        assert all("=" in new or new.startswith("VAR") for new in set(ours) - set(wanted)), key


def test_summaries_notice_changes():
    clip = record.pixels()
    nudged = clip.clone()
    nudged[0, 0, 0, 0] += 1
    assert not record.agree(record.summary(nudged), record.summary(clip))
    for tolerance in (2e-3, 8e-3):
        wanted = record.summary(clip, tolerance)
        assert record.agree(record.summary(nudged, tolerance), wanted)
        for wrong in (clip + 1, clip.roll(1, -1), clip.flip(0), clip.to(torch.float32) / 255):
            assert not record.agree(record.summary(wrong, tolerance), wanted)
