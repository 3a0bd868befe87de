"""What Triton needs at run time: it builds its driver and launchers as Python extensions."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig


def _finds_header(compiler: str, header: str) -> bool:
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's
    command = [compiler, "-E", "-x", "c", f"-I{sysconfig.get_path('include', scheme)}", "-"]
    source = f"#include <{header}>\n".encode()
    try:
        return subprocess.run(command, input=source, capture_output=True).returncode == 0
    except OSError:
        return False


def toolchain_advice() -> str | None:
    """What to install so that Triton can build, or None if nothing is missing.

    Triton builds nothing that its cache holds already, so this explains a failure and forbids
    nothing. It looks for the compiler and the headers where Triton does.
    """
    if sys.platform != "linux":  # ports to other systems bring their own compiler
        return None
    compiler = os.environ.get("CC", shutil.which("gcc") or shutil.which("clang"))
    headers = f"python{sysconfig.get_python_version()}-dev"
    if compiler is None:
        return (
            "Triton needs a C compiler and Python.h, and finds neither gcc nor clang. Install "
            f"them (`apt install build-essential {headers}`), or name a compiler in CC."
        )
    if not shutil.which(compiler):
        return f"Triton needs a C compiler, and CC={compiler!r} is no program. Correct or unset CC."
    if not _finds_header(compiler, "stdlib.h"):
        return (
            f"Triton needs a C compiler, and {compiler} cannot compile with the C library's "
            "headers. Install them (`apt install build-essential`)."
        )
    if not _finds_header(compiler, "Python.h"):
        return (
            f"Triton needs Python.h, and {compiler} does not find it. Install Python's headers "
            f"(`apt install {headers}` or `dnf install python3-devel`)."
        )
    return None
