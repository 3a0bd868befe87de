from typing import Any

import numpy as np

ROW_BYTES: int

def run(
    rows: bytes,
    data: bytes,
    sources: list[Any],
    targets: list[Any],
    statistics: bytearray,
    instruction_set: str,
    threads: int,
) -> None: ...
def instruction_sets() -> list[str]: ...
def allocate(size: int) -> np.ndarray: ...
def set_idle_limit(size: int) -> None: ...
def idle_bytes() -> int: ...
def arrow_bytes(capsule: object) -> np.ndarray: ...
