"""Save a picture or an animation of what a pipeline does to a video."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

from clipaug import recipes
from clipaug.tools.cli.naming import PIPELINE_HELP, default_pipeline, load_pipeline, user_errors
from clipaug.tools.example import example_sample
from clipaug.tools.preview import preview
from clipaug.tools.preview.result import checked_target

_PREVIEW_OPTIONS = "n", "seed", "steps", "outline", "height", "max_frames", "fps"

_EPILOG = f"""\
{PIPELINE_HELP}

The help of ca.preview explains the labels, and how long videos are shown.

Examples:

  clipaug preview run.mp4 --recipe slowfast
  clipaug preview frames/ --transform train.py:aug --steps -n 2 -o steps.png
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    add, names = parser.add_argument, recipes.names()
    add(
        "video",
        nargs="?",
        metavar="VIDEO",
        help="a video, a picture or a folder of frames (default: the clip of ca.example_sample)",
    )
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive(
        "--recipe", choices=names, metavar="NAME", help=f"a published pipeline: {', '.join(names)}"
    )
    add_exclusive(
        "--transform",
        "--pipeline",
        metavar="PIPELINE",
        help="your pipeline, such as aug.yaml, train.py:aug or project.data:aug",
    )
    add(
        "--eval", action="store_true", help="use the recipe's form for evaluation, not for training"
    )
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("preview.gif"),
        metavar="FILE",
        help="an animation as .gif, .mp4 or .webp, or a contact sheet of frames as .png or .jpg "
        "(default: preview.gif)",
    )
    add("-f", "--force", action="store_true", help="replace the output if it exists")
    add("-n", type=int, default=4, metavar="COUNT", help="how many draws, up to 64 (default: 4)")
    add(
        "--seed",
        type=int,
        default=0,
        help="the first draw's seed; the others count up (default: 0)",
    )
    add("--steps", action="store_true", help="show the clip after each step")
    add(
        "--no-outline",
        dest="outline",
        action="store_false",
        help="do not mark on the source the part that each draw sees",
    )
    add(
        "--height",
        type=int,
        default=180,
        metavar="PIXELS",
        help="the height of each picture (default: 180)",
    )
    add(
        "--max-frames",
        type=int,
        default=32,
        metavar="COUNT",
        help="the most frames to show of a clip (default: 32)",
    )
    add("--fps", type=float, default=10, help="frames played per second (default: 10)")


def _pipeline(options: argparse.Namespace) -> Any:
    if options.recipe:
        return getattr(recipes, options.recipe)(not options.eval)
    if options.eval:
        raise ValueError("--eval picks a recipe's form. Name one with --recipe.")
    return default_pipeline() if options.transform is None else load_pipeline(options.transform)


def run(options: argparse.Namespace) -> int:
    target = checked_target(options.output)
    if options.video and target.exists() and Path(options.video).resolve() == target.resolve():
        raise ValueError(f"{target} is the video itself. Pass another --output.")
    if os.path.lexists(target) and not options.force:
        raise FileExistsError(f"{target} exists. Pass --force to replace it, or another --output.")
    pipeline = _pipeline(options)
    clip = example_sample()["video"] if options.video is None else options.video
    with user_errors("the pipeline"):
        result = preview(
            pipeline, clip, **{name: getattr(options, name) for name in _PREVIEW_OPTIONS}
        )
    result.save(target)
    print(*result.notes, f"Wrote {target}", sep="\n")
    return 0
