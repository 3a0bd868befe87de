"""A model of a card: the time that each of its units needs, if nothing ever waits."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from emulator.ptx import WARP
from emulator.runs import Run

_KINDS = {
    "fp32": "FFMA FMUL FADD HFMA2 HADD2 HMUL2",
    "multiply": "IMAD IDP VIADD",
    "conversion": "MUFU I2F F2I F2F FRND POPC FLO BREV",
    "fp64": "DADD DMUL DFMA DSETP",
    "load/store": "LDG STG LDS STS LDL STL ATOM ATOMG ATOMS RED REDG SHFL LDSM STSM LDGSTS",
    "other": "BRA BRX EXIT BAR BSSY BSYNC CALL RET NOP WARPSYNC YIELD S2R S2UR R2UR LDC REDUX",
}
_KIND_OF = {opcode: kind for kind, opcodes in _KINDS.items() for opcode in opcodes.split()}


def kind_of(opcode: str) -> str:
    """What is not listed is "alu": integer addition, logic, and comparing or selecting any type."""
    kind = _KIND_OF.get(opcode.split(".")[0], "other" if opcode[0] == "U" else "alu")
    return "64-bit conversion" if kind == "conversion" and "64" in opcode else kind


def by_kind(opcodes: Counter[str]) -> Counter[str]:
    kinds: Counter[str] = Counter()
    for opcode, count in opcodes.items():
        kinds[kind_of(opcode)] += count
    return kinds


class Card(NamedTuple):
    name: str
    multiprocessors: int
    hertz: float
    bytes_per_second: float
    # Rates are in threads a clock a multiprocessor, here and in `limits`.
    fp64_rate: int
    wide_conversion_rate: int

    def seconds(self, run: Run, bytes_moved: float) -> dict[str, float]:
        """What each unit needs for a launch. The largest is a lower bound on its time."""
        return self.limits(by_kind(run.instructions()), run.traffic, bytes_moved)

    def limits(
        self, kinds: Counter[str], traffic: Counter[str], bytes_moved: float
    ) -> dict[str, float]:
        """The same, from warp instructions by kind."""
        sectors = traffic["load sectors"] + traffic["store sectors"]
        clocks = {
            "issue": kinds.total() / 128,
            "alu": kinds["alu"] / 64,
            "multiply": kinds["multiply"] / 64,
            "conversion": kinds["conversion"] / 16,
            "fp64": kinds["fp64"] / self.fp64_rate,
            "load/store": max(kinds["load/store"], sectors / 4 + traffic["shared wavefronts"]) / 32,
        }
        # Consumer cards convert 64-bit values in their few fp64 units.
        converter = "conversion" if self.fp64_rate > 2 else "fp64"
        clocks[converter] += kinds["64-bit conversion"] / self.wide_conversion_rate
        rate = self.multiprocessors * self.hertz / WARP
        seconds = {unit: count / rate for unit, count in clocks.items()}
        return seconds | {"memory": bytes_moved / self.bytes_per_second}


H100 = Card("H100", 132, 1.755e9, 3.0e12, 64, 16)
RTX_4090 = Card("RTX 4090", 128, 2.52e9, 1.008e12, 2, 2)
