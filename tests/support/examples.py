"""The files that examples in the docs and docstrings may take for granted."""

import shutil

from tests.support.videos import write_talk, write_video


def write_example_files(folder):
    """`run.mp4` has 120 frames of 240x320 at 30 fps. `videos/` has two classes of two copies."""
    write_talk(folder / "talk.mkv")
    video = write_video(folder / "run.mp4", 120, (240, 320), fps=30)
    names = [f"{action}/{number}.mp4" for action in ("jump", "run") for number in range(2)]
    for name in names:
        (folder / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(video, folder / "videos" / name)
    lines = [f"videos/{name} {int(name.startswith('run'))}\n" for name in names]
    (folder / "train.txt").write_text("".join(lines))
    return folder
