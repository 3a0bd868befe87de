"""Runs compiled Triton kernels with no GPU, checks their memory accesses and counts their work.

    with Emulator().active() as emulated:
        kernel[grid](cpu_tensor)
    H100.seconds(emulated.runs[0], bytes_moved)

It runs PTX, so it does not see what ptxas makes of it, nor streams or races in global memory.
`.approx` and `.full` instructions are rounded correctly, which a card's are not. Times are modelled
lower bounds. The package is for tests and benchmarks, and is not shipped.
"""

from emulator.cards import H100, RTX_4090, Card
from emulator.cubin import Resources, resources
from emulator.ptx import PtxError
from emulator.runs import Run
from emulator.stand_in import Emulator

__all__ = ["H100", "RTX_4090", "Card", "Emulator", "PtxError", "Resources", "Run", "resources"]
