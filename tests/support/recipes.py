"""The recipes by kind, and at sizes that suit a test's small clips."""

import clipaug as ca

# These give no normalised clip of a fixed shape, and have tests of their own.
OTHERS = ["basicvsr", "drq", "lerobot", "qwen2_5_vl", "qwen3_vl", "real_basicvsr", "wan"]
RECOGNITION = [name for name in ca.recipes.names() if name not in OTHERS]

_SMALL = {
    "basicvsr": {"size": 32},
    "real_basicvsr": {"size": 12, "num_frames": 2},
    "drq": {"layout": "TCHW"},
}


def small_recipe(name, train=True, **options):
    return getattr(ca.recipes, name)(train, **{**_SMALL.get(name, {}), **options})
