"""The `clipaug` command.

A subcommand is a module here, named in `_COMMANDS`. Its docstring is its help, and it has
`add_arguments(parser)` and `run(options)`, which returns the exit status. For a user's mistake it
raises OSError or ValueError, whose message is printed alone.
"""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence

from clipaug.tools.cli import cache, info, preview, tune

_COMMANDS = {"preview": preview, "info": info, "tune": tune, "cache": cache}
_INTERRUPTED = 130  # as shells report SIGINT


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "clipaug",
        description="Fast video clip augmentation.",
        epilog="`clipaug COMMAND --help` has a command's options.",
    )
    parser.add_argument("--version", action="version", version=info.version())
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may hold any bytes
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = _COMMANDS[options.command].run(options)
    except (OSError, ValueError) as error:
        message = str(error).removeprefix(f"{options.command}: ")
        print(f"clipaug {options.command}: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"clipaug {options.command}: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    return status
