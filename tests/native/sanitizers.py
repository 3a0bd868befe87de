"""Builds the extension with AddressSanitizer and UBSan, and runs the native tests on it.

    python -m tests.native.sanitizers [arguments for pytest, in place of the usual ones]

The test process loads this file as a plugin, which puts that build in the installed one's place.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import nanobind

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "sanitized"
_MODULE = "clipaug.backends.native._kernels"
_TESTS = [
    *("tests/native", "-o", "python_files=test_*.py check_*.py"),
    *("tests/test_fusion.py", "tests/test_parity.py", "tests/targets/test_planes.py"),
    *("-k", "native and not qemu"),
]


def _build():
    options = {
        "CLIPAUG_SANITIZE": "ON",
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    defines = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "--log-level=WARNING", *defines], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--parallel", "2"], check=True)


def _runtime(library):
    asked = [os.environ.get("CXX", "g++"), f"-print-file-name={library}"]
    return subprocess.check_output(asked, text=True).strip()


def pytest_load_initial_conftests():
    (path,) = BUILD.glob("_kernels.*.so")
    spec = importlib.util.spec_from_file_location(_MODULE, path)
    sys.modules[_MODULE] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    importlib.import_module("clipaug.backends.native")._kernels = module


def main():
    _build()
    settings = {
        # Python is not built with ASan, which must come first and must find C++'s `throw`.
        "LD_PRELOAD": f"{_runtime('libasan.so')} {_runtime('libstdc++.so')}",
        # Python frees little at exit, and a stack for each of torch's allocations is slow.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "OMP_NUM_THREADS": "1",
        "CLIPAUG_TEST_EFFORT": os.environ.get("CLIPAUG_TEST_EFFORT", "4"),
    }
    # A report ends the process, so it must not wait in a captured file.
    pytest = ["-m", "pytest", "-q", "--capture=sys", "-p", __spec__.name, *(sys.argv[1:] or _TESTS)]
    return subprocess.run([sys.executable, *pytest], cwd=ROOT, env=os.environ | settings).returncode


if __name__ == "__main__":
    sys.exit(main())
