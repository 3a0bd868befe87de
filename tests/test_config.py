"""Pipelines as JSON, YAML and Hydra configs, and as pickles for `weights_only`."""

import io
import json
import sys
from functools import partial
from pathlib import Path

import hydra
import kornia.augmentation as K
import numpy as np
import pytest
import torch
import yaml
from omegaconf import OmegaConf
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import clipaug as ca
from clipaug.tools.cli import main
from tests.support.catalogue import EXAMPLES, clip_for, rolled, sample_for
from tests.support.clips import noise
from tests.support.recipes import small_recipe

CLIP = noise(4, 3, 24, 32)
STORED = Path(__file__).with_name("stored")


def through_json(pipeline, custom=()):
    text = json.dumps(pipeline.to_dict(custom if isinstance(custom, dict) else ()), allow_nan=False)
    return ca.from_dict(json.loads(text), custom)


def plain(result):
    if isinstance(result, tuple | list):
        return [plain(each) for each in result]
    return np.array(result) if isinstance(result, Image.Image) else getattr(result, "data", result)


def check_same(made, original, sample=CLIP):
    for seed in range(3):
        ours, wanted = (plain(each(sample, seed=seed)) for each in (made, original))
        torch.testing.assert_close(ours, wanted, rtol=0, atol=0)


def reloaded(pipeline):
    torch.save({"aug": pipeline}, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)["aug"]


@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda t: type(t).__name__)
def test_every_transform(transform):
    clip, is_mixing = clip_for(transform), isinstance(transform, ca.MixUp | ca.CutMix)
    sample = sample_for(transform, torch.stack([clip, clip.flip(-1)]) if is_mixing else clip)
    # This matrix has more values than a config may hold.
    large = getattr(transform, "transformation_matrix", None)
    made = through_json(transform, {"abs": abs, "rolled": rolled, "matrix": large})
    assert repr(made) == repr(transform)
    check_same(made, transform, sample)
    if not isinstance(transform, ca.Lambda | ca.OnBatch):
        check_same(reloaded(transform), transform, sample)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("name", ca.recipes.names())
def test_every_recipe(name, train):
    recipe = small_recipe(name, train)
    sample = (noise(2, 3, 60, 80),)
    if name.startswith("motip"):
        recipe = getattr(ca.recipes, name)(train, num_frames=2)
        sample += (ca.Boxes(torch.tensor([10.0, 10, 70, 50]).expand(2, 1, 4)),)
    made = through_json(recipe)
    assert repr(made) == repr(recipe) == repr(reloaded(recipe))
    for seed in range(3):
        assert made.sample(sample, seed=seed) == recipe.sample(sample, seed=seed)


def test_a_recipe_by_its_name():
    made = ca.from_dict({"type": "recipes.x3d", "train": False, "size": 160})
    assert repr(made) == repr(ca.recipes.x3d(False, size=160))
    mixing = ca.recipes.mixing(3)
    check_same(through_json(mixing), mixing, (torch.rand(2, 3, 2, 8, 8), torch.tensor([0, 2])))


def test_defaults_are_written_too():
    step = {"type": "Resize", "size": 8, "interpolation": "bilinear", "max_size": None}
    assert ca.Resize(8).to_dict() == {"format": 1, "pipeline": {**step, "antialias": True}}
    assert ca.ToDtype(torch.half).to_dict()["pipeline"]["dtype"] == "float16"


def test_values_that_json_lacks():
    keys = {1: partial(ca.Boxes, format="xywh"), 2: ca.Mask, "type": "keep"}
    steps = [
        ca.Pad(2, {tv_tensors.Mask: 7, "others": 1}),
        ca.ToDtype({ca.Mask: torch.int64, "others": torch.float32}),
        ca.CenterCrop(2),
        ca.LinearTransformation(torch.rand(12, 12), torch.rand(12)),
        ca.Lambda(torch.neg, torch.Tensor, Image.Image, pixels_only=True),
    ]
    aug = ca.Compose(steps, keys=keys)
    made = through_json(aug, [torch.neg])
    assert repr(made) == repr(aug)
    check_same(made, aug, (CLIP, torch.ones(4, 1, 4), CLIP[:, 0], {"type": torch.ones(1)}))


def test_a_step_that_was_appended_keeps_its_draws():
    aug = ca.Compose([v2.RandomCrop(20)])
    aug.transforms += [v2.RandomCrop(10), ca.RandomCrop(5)]
    check_same(through_json(aug), aug)


class Shift(ca.Transform):
    def __init__(self, most, dtype=torch.float32, limit=float("inf"), weights=None):
        super().__init__()
        self.most, self.dtype, self.limit, self.weights = most, dtype, limit, weights

    def draw(self, rng, spec):
        return [ca.Crop(rng.integers(self.most), 0, 8, 8), ca.ToDtype(self.dtype)]


class Tagged(ca.RandomCrop):
    def __init__(self, tag, **options):
        super().__init__(**options)
        self.tag = tag


def darken(clip):
    return clip // 2


def test_users_own_steps_are_passed_in():
    shift = Shift(9, torch.float64, weights=np.arange(3, dtype=np.float32))
    aug = ca.Compose([darken, Tagged("a", size=20, padding=1), shift])
    made = through_json(aug, [darken, Tagged, Shift])
    assert repr(made) == repr(aug)
    check_same(made, aug)
    with pytest.raises(ValueError, match=r"transforms\[1\]\.type: 'Tagged' is not a known step"):
        through_json(aug, [darken])


def test_what_has_no_name_needs_one():
    named = {"blur": K.RandomMotionBlur(3, 9.0, 0.5, p=1), "halve": lambda clip: clip // 2}
    for name, step in named.items():
        aug = ca.Compose([ca.RandomCrop(9), step])
        with pytest.raises(ValueError, match=r"at pipeline\.transforms\[1\]\.lambd: .* custom="):
            aug.to_dict()
        check_same(through_json(aug, {name: step}), aug)


def test_a_step_that_would_come_back_changed_is_refused():
    class Doubling(Shift):
        def __init__(self, most):
            super().__init__(2 * most)

    class Fixed(ca.RandomCrop):
        def __init__(self):
            super().__init__(8)

    class Forgetful(Shift):
        def __init__(self, amount):
            super().__init__(amount)

    class Resize(Shift):
        pass

    class Swallowing(ca.Transform):
        def __init__(self, **options):
            super().__init__()
            self.options = options

    with pytest.raises(ValueError, match="another options"):
        Swallowing(size=3).to_dict()
    edited = Fixed()
    edited.size = 9
    problems = "another most", "another size", "keep its argument 'amount'", "two different things"
    for step, problem in zip((Doubling(2), edited, Forgetful(2), Resize(2)), problems, strict=True):
        with pytest.raises(ValueError, match=problem):
            step.to_dict()
    aug = ca.Compose([Resize(2), ca.Resize(4)])
    check_same(through_json(aug, {"Mine": Resize}), aug)


@pytest.mark.parametrize("name", ["antigravity", "os.system", "eval", "open", "recipes.names"])
def test_nothing_is_imported_or_called(name, tmp_path):
    for config in ({"type": name}, {"type": "Lambda", "lambd": {"type": "object", "name": name}}):
        with pytest.raises(ValueError, match=r"is not (a )?known"):
            ca.from_dict(config)
    (file := tmp_path / "a.yaml").write_text("- !!python/module:antigravity ''")
    with pytest.raises(ValueError, match="line 1: could not determine a constructor"):
        ca.from_dict(file)
    assert "antigravity" not in sys.modules


@pytest.mark.parametrize(
    ("step", "word", "message"),
    [
        ({"type": "Resise"}, "Resise", r"\.type: 'Resise' is not .* Did you mean 'Resize'"),
        ({"type": "Resize", "sise": 3}, "sise", r"\.sise: .* Did you mean 'size'"),
        ({"type": "Resize", "size": -3}, "-3", r"\.size: Resize: size must be .* got -3"),
        ({"type": "ToDtype", "dtype": "f32"}, "f32", r"\.dtype: .* got 'f32'"),
        ({"type": "PerFrame", "transform": "Flip"}, "Flip", r"\.transform: a step is written as"),
        ({"type": "Resize"}, None, ": Resize needs its argument 'size'"),
        ({"Resize": {"size": 3}}, None, ": a step is written as"),
    ],
)
@pytest.mark.parametrize("suffix", [".json", ".yaml"])
def test_an_error_gives_its_place(tmp_path, suffix, step, word, message):
    steps = [{"type": "Identity"}, {"type": "RandomApply", "transforms": [step]}]
    config = {"format": 1, "pipeline": {"type": "Compose", "transforms": steps}}
    place = r"at pipeline\.transforms\[1\]\.transforms\[0\]"
    with pytest.raises(ValueError, match=f"^from_dict, {place}{message}"):
        ca.from_dict(config)
    text = json.dumps(config, indent="\t") if suffix == ".json" else yaml.safe_dump(config)
    (file := tmp_path / f"a{suffix}").write_text(text)
    line = text[: text.index(word)].count("\n") + 1 if word else r"\d+"
    with pytest.raises(ValueError, match=f"a{suffix}, line {line}, {place}{message}"):
        ca.from_dict(file)


def _bomb(pattern):
    levels = (f"a{n}: &a{n} " + pattern.replace("*", f"*a{n - 1}") for n in range(1, 60))
    return "\n".join(["a0: &a0 {p: 1}", *levels])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "[" * 100_000, "64 levels"),
        ("a.json", "[" * 70 + "]" * 70, "64 levels"),
        ("a.yaml", "[" * 100_000, "64 levels"),
        ("a.yaml", _bomb("[*, *]"), "100,000 values"),
        ("a.yaml", _bomb("{<<: [*, *]}"), "100,000 values"),
        ("a.yaml", "&a [*a, 1]", "at most"),
        ("a.json", " " * 5_000_000, "larger than 4 MiB"),
        ("a.json", '[\n{"type": "RGB"},\n]', r"line \d: not valid JSON"),
        ("a.json", '{"type": "RGB", "type": "Identity"}', "'type' is given twice"),
        ("a.yaml", "type: Resize\nsize: 3\nsize: 4", "line 3: 'size' is given twice"),
        ("a.yaml", "# nothing", "is empty"),
        ("a.yaml", "format: 2\npipeline: []", "format 2.*Upgrade"),
        ("a.yaml", "steps: []", r"has the keys \['steps'\]"),
        ("a.toml", "", "ends in .json"),
    ],
    ids=lambda value: value[:16],
)
def test_bad_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        ca.from_dict(tmp_path / name)


def test_the_limits_hold_in_memory_and_for_writing():
    looped = {"type": "Compose", "transforms": []}
    looped["transforms"].append(looped)
    with pytest.raises(ValueError, match="64 levels"):
        ca.from_dict(looped)
    with pytest.raises(ValueError, match="100,000 values"):
        ca.from_dict([[[[0] * 1000] * 1000] * 1000])
    with pytest.raises(ValueError, match=r"transformation_matrix: .*100,000 values"):
        ca.LinearTransformation(torch.eye(400), torch.zeros(400)).to_dict()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_write_it(tmp_path, encoding):
    text = """\
# café
- &crop {type: RandomCrop, size: 20}
- {<<: *crop, size: [10, 12]}
- type: ToDtype
  dtype: torch.float32
  scale: yes
- {type: GaussianNoise, sigma: 1e-2}
"""
    (file := tmp_path / "a.yml").write_text(text, encoding, newline="\r\n")
    steps = [ca.RandomCrop(20), ca.RandomCrop((10, 12)), ca.ToDtype(torch.float32, True)]
    check_same(ca.from_dict(str(file)), ca.Compose([*steps, ca.GaussianNoise(sigma=0.01)]))


def test_hydra_and_omegaconf():
    config = OmegaConf.create("""
        side: 8
        aug:
          _target_: clipaug.Compose
          keys: {clip: clip}
          transforms:
            - {_target_: clipaug.RandomResizedCrop, size: ["${side}", 9], scale: [0.3, 1]}
            - {_target_: clipaug.ToDtype, dtype: bfloat16, scale: true}
            - {_target_: clipaug.Normalize, mean: [0.5], std: [0.25]}
        """)
    steps = [ca.RandomResizedCrop((8, 9), (0.3, 1)), ca.ToDtype(torch.bfloat16, True)]
    wanted = ca.Compose([*steps, ca.Normalize([0.5], [0.25])], keys={"clip": "clip"})
    made = hydra.utils.instantiate(config.aug)
    check_same(made, wanted)
    assert made.to_dict() == wanted.to_dict()
    check_same(reloaded(made), wanted)
    check_same(ca.from_dict(OmegaConf.create(wanted.to_dict())), wanted)


def test_weights_only_still_refuses_other_code():
    with pytest.raises(Exception, match="darken"):
        reloaded(ca.Compose([darken]))


@pytest.mark.usefixtures("example_folder")
def test_the_commands_take_a_config(capsys):
    Path("aug.yaml").write_text("- {type: CenterTemporalCrop, num_frames: 2}\n- {type: Grayscale}")
    assert main(["preview", "run.mp4", "--transform", "aug.yaml", "-o", "a.png"]) == 0
    assert Image.open("a.png").width
    Path("aug.yaml").write_text("- {type: Identity}\n- {type: Greyscale}")
    assert main(["tune", "videos", "--transform", "aug.yaml"]) == 1
    assert "aug.yaml, line 2" in capsys.readouterr().err


def test_format_1_still_opens():
    """The second file holds the pipeline's input, and its results for seeds from 0."""
    aug = ca.from_dict(STORED / "format_1_config.json", [Shift, darken])
    clip, mask, results = torch.load(STORED / "format_1_config_results.pt")
    for seed, wanted in enumerate(results):
        torch.testing.assert_close(list(aug(clip, mask, seed=seed)), wanted, atol=0.01, rtol=0)
