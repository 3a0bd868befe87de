"""Pickles rebuild what they came from, in this release and every later one."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.catalogue import EXAMPLES, OPAQUE, clip_for, sample_for
from tests.support.clips import noise

CLIP = noise(2, 3, 17, 11, dtype=torch.float32)


def test_pickles_name_no_private_class():
    drawable = [t for t in EXAMPLES if not isinstance(t, OPAQUE)]
    plans = [each.sample(sample_for(each, clip_for(each)[None]), seed=0) for each in drawable]
    stored = pickle.dumps((EXAMPLES, plans), protocol=0)
    modules = {line for line in stored.split(b"\n") if b"clipaug" in line}
    assert {line[line.index(b"clipaug") :] for line in modules} == {
        b"clipaug.transforms.base",
        b"clipaug.plan.plan",
    }


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("stored").glob("*.pickle")))
def test_what_was_stored_still_opens(path):
    """Each file holds an input, and (transform, its plan for seed 3, its result) triples.

    Several results are stored as a tuple.
    """
    clip, records = pickle.loads(path.read_bytes())
    for transform, plan, wanted in records:
        for result in (transform(clip, seed=3), ca.apply(plan, clip)):
            pairs = (
                zip(result, wanted, strict=True) if type(wanted) is tuple else [(result, wanted)]
            )
            for ours, stored in pairs:
                np.testing.assert_allclose(
                    np.asarray(ours), stored, atol=1e-3, err_msg=repr(transform)
                )


def test_a_later_format_is_refused(monkeypatch):
    for module in ("clipaug.plan.plan", "clipaug.transforms.base"):
        monkeypatch.setattr(f"{module}.FORMAT_VERSION", 99)
    stored = [pickle.dumps(ca.Identity()), pickle.dumps(ca.Identity().sample(CLIP))]
    monkeypatch.undo()
    for each in stored:
        with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
            pickle.loads(each)


def test_stored_plans_still_move_targets():
    """The file holds a sample, a pipeline, its plan for seed 3, and the numbers that came out."""
    path = Path(__file__).with_name("stored") / "format_1_targets.pkl"
    sample, pipeline, plan, wanted = pickle.loads(path.read_bytes())
    for result in (pipeline(sample, seed=3), ca.apply(plan, sample)):
        ours = {**result, "boxes": result["boxes"].data, "points": result["points"].data}
        torch.testing.assert_close(ours, wanted, atol=1e-3, rtol=0)
