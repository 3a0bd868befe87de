"""Save a picture or an animation of what a pipeline does to a video."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

from clipaug import recipes
from clipaug.tools.cli.naming import default_pipeline, load_pipeline, user_errors
from clipaug.tools.example import example_sample
from clipaug.tools.preview import preview
from clipaug.tools.preview.result import checked_target

_PREVIEW_OPTIONS = "n", "seed", "steps", "outline", "height", "max_frames", "fps"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no pipeline named, 16 frames at stride 4 are cropped to 224 and flipped. "
        "Example: clipaug preview run.mp4 --recipe x3d --output x3d.mp4"
    )
    add, names = parser.add_argument, recipes.names()
    add(
        "video",
        nargs="?",
        metavar="VIDEO",
        help="a video, a picture or a folder of frames (default: a drawn example)",
    )
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--recipe", choices=names, metavar="NAME", help=f"one of {', '.join(names)}")
    add_exclusive(
        "--transform",
        "--pipeline",
        metavar="MODULE:NAME",
        help="your pipeline, such as train.py:aug or project.data:aug",
    )
    add("--eval", action="store_true", help="the recipe's form for evaluation")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("preview.gif"),
        metavar="FILE",
        help=".gif, .mp4 or .webp, or .png or .jpg for a contact sheet (default: preview.gif)",
    )
    add("-f", "--force", action="store_true", help="replace the output if it exists")
    add("-n", type=int, default=4, metavar="COUNT", help="how many draws (default: 4)")
    add("--seed", type=int, default=0, help="that of the first draw (default: 0)")
    add("--steps", action="store_true", help="show the clip after each step")
    add("--no-outline", dest="outline", action="store_false", help="mark no crop on the source")
    add("--height", type=int, default=180, metavar="PIXELS", help="of each picture (default: 180)")
    add("--max-frames", type=int, default=32, metavar="COUNT", help="of each clip (default: 32)")
    add("--fps", type=float, default=10, help="how fast it plays (default: 10)")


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
