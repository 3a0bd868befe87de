"""Pickles and reprs rebuild what they came from, in this release and every later one."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.catalogue import EXAMPLES
from tests.support.clips import noise

CLIP = noise(2, 3, 17, 11, dtype=torch.float32)


def test_the_catalogue_is_complete():
    exported = {getattr(ca, name) for name in ca.__all__}
    transforms = {
        kind for kind in exported if isinstance(kind, type) and issubclass(kind, ca.Transform)
    }
    assert transforms - {ca.Transform} == {type(example) for example in EXAMPLES}


@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda each: type(each).__name__)
def test_round_trips(transform):
    rebuilt = eval(repr(transform), {**vars(ca), "torch": torch})
    for twin in (rebuilt, pickle.loads(pickle.dumps(transform)), copy.deepcopy(transform)):
        assert repr(twin) == repr(transform)
        assert np.array_equal(twin(CLIP, seed=3), transform(CLIP, seed=3))


def test_pickles_name_no_private_class():
    stored = pickle.dumps((EXAMPLES, ca.PerFrame(ca.RandomCrop(4)).sample(CLIP)), protocol=0)
    modules = {line for line in stored.split(b"\n") if b"clipaug" in line}
    assert {line[line.index(b"clipaug") :] for line in modules} == {
        b"clipaug.transforms.base",
        b"clipaug.plan.plan",
    }


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("stored").glob("*.pickle")))
def test_what_was_stored_still_opens(path):
    """Each file holds a clip, and (transform, its plan for seed 3, its result) triples."""
    clip, records = pickle.loads(path.read_bytes())
    for transform, plan, wanted in records:
        for result in (transform(clip, seed=3), ca.apply(plan, clip)):
            np.testing.assert_allclose(
                np.asarray(result), wanted, atol=1e-3, err_msg=repr(transform)
            )


def test_a_later_format_is_refused(monkeypatch):
    for module in ("clipaug.plan.plan", "clipaug.transforms.base"):
        monkeypatch.setattr(f"{module}.FORMAT_VERSION", 99)
    stored = [pickle.dumps(ca.Identity()), pickle.dumps(ca.Identity().sample(CLIP))]
    monkeypatch.undo()
    for each in stored:
        with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
            pickle.loads(each)
