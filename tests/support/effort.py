"""How many times their usual number of cases the stress tests take. `make stress` raises it."""

import os

EFFORT = int(os.environ.get("CLIPAUG_TEST_EFFORT", "1"))
