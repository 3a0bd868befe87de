"""Where processes are not forked, scripts with no main guard and lambdas still run."""

import multiprocessing
import pickle

import pytest

import clipaug as ca
from tests.loader.common import AUG, PROCESSES, Drawing, Same, rows
from tests.test_docs import PAGES, _code


@pytest.fixture(params=["spawn"])
def unforked(request, monkeypatch):
    monkeypatch.setattr("clipaug.process.usable_cores", lambda: 8)
    monkeypatch.setattr("clipaug.data.loader.setup.shared_memory", lambda: 1 << 40)
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "ClipLoader(" in "".join(_code(page))], ids=lambda p: p.name
)
@pytest.mark.usefixtures("example_folder", "fresh_accelerate")
def test_no_example_starts_a_process(page, unforked, monkeypatch):
    """It would run the page again, which has no main guard."""
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    monkeypatch.setattr(multiprocessing.Process, "start", lambda _: pytest.fail("it started one"))
    exec("".join(_code(page)), {"__name__": "example"})


@pytest.mark.parametrize("unforked", ["spawn", "forkserver"], indirect=True)
def test_auto_takes_processes_only_when_asked(unforked):
    def chosen(dataset, **options):
        return ca.ClipLoader(dataset, AUG, **options).setup[:2]

    assert chosen(ca.VideoDataset(["a.mp4"])) == (8, "threads")
    assert chosen(Same()) == (0, "threads")
    assert chosen(Same(), num_workers=3) == (3, "processes")
    assert chosen(Same(), worker_type="processes") == (8, "processes")
    assert chosen(Same(), multiprocessing_context="fork") == (8, "processes")
    assert chosen(Same(), persistent_workers=True) == (8, "processes")


def test_a_lambda_runs_and_a_seed_keeps_its_draws(unforked):
    forked = {**PROCESSES, "multiprocessing_context": "fork"}
    auto = ca.ClipLoader(Drawing(4), lambda sample: sample, seed=1)
    assert rows(auto) == rows(ca.ClipLoader(Drawing(4), auto.transform, seed=1, **forked))


@pytest.mark.filterwarnings("ignore:Got pickle error")
def test_a_lambda_that_must_be_pickled_is_explained(unforked):
    with pytest.raises((pickle.PicklingError, AttributeError), match='worker_type="threads"'):
        list(ca.ClipLoader(Same(), lambda sample: sample, num_workers=1))


def test_asking_leaves_the_start_method_open(unforked):
    multiprocessing.set_start_method(None, force=True)
    ca.ClipLoader(Same(), AUG)
    assert multiprocessing.get_start_method(allow_none=True) is None
