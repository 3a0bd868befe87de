"""The `clipaug` command.

A subcommand is a module here, named in `_COMMANDS`. Its docstring is its help, and it has
`add_arguments(parser)` and `run(options)`, which returns the exit status. For a user's mistake it
raises OSError or ValueError, whose message is printed alone. An epilog is printed as written, so
wrap it at 79 columns.
"""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence

from clipaug.tools.cli import cache, info, preview, tune

_COMMANDS = {"preview": preview, "info": info, "tune": tune, "cache": cache}
_INTERRUPTED = 130  # as shells report SIGINT

_EPILOG = f"""\
`clipaug COMMAND --help` explains a command. `python -m clipaug` is the same as
`clipaug`.

A mistake gets a plain message on standard error. The exit status is 0 for
success, 1 for a failure, 2 for arguments that cannot be parsed, and {_INTERRUPTED} after
Ctrl-C. If the terminal cannot show a character of a file's name, it is printed
as a backslash escape.
"""


def make_parser() -> argparse.ArgumentParser:
    """The parser of all commands. The manual's page on commands is generated from its help."""
    as_written = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "clipaug",
        description="Fast video clip augmentation.",
        epilog=_EPILOG,
        formatter_class=as_written,
    )
    parser.add_argument("--version", action="version", version=info.version())
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(
            commands.add_parser(name, help=summary, description=summary, formatter_class=as_written)
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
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
