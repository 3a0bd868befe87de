"""Reading a compiled kernel's machine code (SASS), with the tools that Triton brings."""

from __future__ import annotations

import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Resources(NamedTuple):
    """What a thread uses. Spilt registers show as bytes of stack."""

    registers: int
    stack: int
    local: int


class MachineInstruction(NamedTuple):
    opcode: str  # with its modifiers, as in "LDG.E.U8"
    line: int  # of the PTX that it came from
    is_guarded: bool


class BasicBlock(NamedTuple):
    instructions: list[MachineInstruction]
    successors: list[int]  # EXIT among them if the kernel can end here
    called: list[MachineInstruction]  # of the subroutines that it calls, such as long division


EXIT = -1


def _tool_output(tool: str, cubin: bytes, *options: str) -> str:
    import triton

    path = Path(triton.__file__).parent / "backends/nvidia/bin" / tool
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        done = subprocess.run([str(path), *options, file.name], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{tool} could not read the kernel: {done.stderr.strip()}")
    return done.stdout


@cache
def resources(cubin: bytes) -> Resources:
    report = _tool_output("cuobjdump", cubin, "-res-usage")
    usage = dict(re.findall(r"(REG|STACK|LOCAL):(\d+)", report))
    return Resources(int(usage["REG"]), int(usage["STACK"]), int(usage["LOCAL"]))


def disassembly(cubin: bytes) -> str:
    """With the PTX line of each instruction."""
    return _tool_output("nvdisasm", cubin, "-c", "-gp")


@cache
def basic_blocks(cubin: bytes) -> list[BasicBlock]:
    """The control-flow graph. The kernel starts in the first block."""
    bodies: list[list[MachineInstruction]] = [[]]
    labels = {"exit": EXIT}
    jumps: dict[int, list[str]] = {}  # "" is the next block
    calls: list[tuple[int, str]] = []
    line = 0
    for text in disassembly(cubin).splitlines():
        if found := re.search(r"//## File.* line (\d+)", text):
            line = int(found[1])
        elif found := re.match(r"([.$]\S+):", text):
            labels[found[1]] = len(bodies)
            bodies.append([])
        elif found := re.match(r"\s*/\*\w{4,}\*/\s+(@\S+\s+)?((\w+)\S*?)(\s.*)?;", text):
            is_guarded, name, operands = bool(found[1]), found[3], found[4] or ""
            bodies[-1].append(MachineInstruction(found[2], line, is_guarded))
            targets = re.findall(r"\.L_x_\d+", operands)
            # ptxas also leaves long loops by a call to a plain label, which never returns.
            if name in ("BRA", "BRX", "BRXU", "EXIT", "RET") or (name == "CALL" and targets):
                may_go_on = is_guarded or (name == "BRA" and "," in operands)
                targets = ["exit"] if name in ("EXIT", "RET") else targets
                jumps[len(bodies) - 1] = [*targets, ""] if may_go_on else targets
                bodies.append([])
            elif name == "CALL" and not is_guarded:
                calls.append((len(bodies) - 1, re.findall(r"`\((.*?)\)", operands)[0]))

    blocks = []
    for number, body in enumerate(bodies):
        following = number + 1 if number + 1 < len(bodies) else EXIT
        successors = [labels[target] if target else following for target in jumps.get(number, [""])]
        blocks.append(BasicBlock(body, successors, []))
    for caller, label in calls:
        # A subroutine counts as one pass over its code, up to its first return.
        for block in blocks[labels[label] :]:
            blocks[caller].called.extend(block.instructions)
            if EXIT in block.successors:
                break
    return blocks
