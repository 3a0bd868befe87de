"""The Qwen recipes against the video processors of transformers."""

import pytest
import torch
import transformers
from transformers.video_utils import VideoMetadata, load_video

import clipaug as ca

# With the standard deviation, by which a difference is turned back into levels.
PROCESSORS = {
    "qwen2_5_vl": ("Qwen2VLVideoProcessor", 0.27),
    "qwen3_vl": ("Qwen3VLVideoProcessor", 0.5),
}
both = pytest.mark.parametrize("name", PROCESSORS)


def _processed(name, videos, **options):
    processor = getattr(transformers, PROCESSORS[name][0])()
    options = {"do_sample_frames": True, "fps": 2, "cap_pixels_per_frame": False, **options}
    return processor(videos=videos, return_tensors="pt", **options)


def _from_files(name, paths):
    """Read with PyAV, since another build of FFmpeg may round colours in another way."""
    processor, indices = getattr(transformers, PROCESSORS[name][0])(), []

    def pick(metadata, **_):
        indices.append(processor.sample_frames(metadata, fps=2).tolist())
        return indices[-1]

    videos = [load_video(str(path), backend="pyav", sample_indices_fn=pick)[0] for path in paths]
    return _processed(name, videos, do_sample_frames=False), indices


def _levels_apart(name, ours, theirs):
    return float((ours - theirs).abs().mean()) * PROCESSORS[name][1] * 255


@both
@pytest.mark.parametrize("file", ["kinetics_style.mp4", "bedroom.mp4", "bt601_full_range.mp4"])
def test_a_file_gives_what_the_processor_does(name, file, media):
    (theirs, (frames,)), recipe = _from_files(name, [media / file]), getattr(ca.recipes, name)()
    video, wanted = ca.open(media / file), theirs["pixel_values_videos"]
    rows, grid = recipe(video)

    assert list(recipe.sample(video).frames) == frames + frames[-1:] * (len(frames) % 2)
    assert (rows.shape, rows.dtype) == (wanted.shape, wanted.dtype)
    assert torch.equal(grid, theirs["video_grid_thw"])
    assert _levels_apart(name, rows, wanted) < 0.5

    next(
        step for step in recipe.transforms if type(step) is ca.ResizeToPixels
    ).interpolation = "nearest"
    assert _levels_apart(name, recipe(video)[0], wanted) > 0.5


@both
def test_videos_of_two_shapes_in_one_batch(name, media):
    paths = [media / "kinetics_style.mp4", media / "ucf_style.avi"]
    rows, grid = getattr(ca.recipes, name)()([ca.open(path) for path in paths])
    theirs, _ = _from_files(name, paths)
    assert torch.equal(grid, theirs["video_grid_thw"])
    assert _levels_apart(name, rows, theirs["pixel_values_videos"]) < 0.5


@both
@pytest.mark.parametrize("fps", [24, 25, 30000 / 1001, 60])
def test_frames_of_any_length(name, fps):
    processor, recipe = getattr(transformers, PROCESSORS[name][0])(), getattr(ca.recipes, name)()
    spread = recipe.transforms[0]
    spread.source_fps = fps
    for length in [*range(2, 400), 1799, 9000, 54_321]:
        theirs = processor.sample_frames(VideoMetadata(length, fps=fps), fps=2)
        video = torch.zeros((), dtype=torch.uint8).expand(length, 3, 2, 2)
        # A rounding error in its step now and then gives the original one more, past the end.
        assert list(spread.sample(video).frames) == theirs[theirs < length].tolist(), length


@both
@pytest.mark.parametrize("size", [(42, 70), (48, 80), (360, 640), (1080, 1920), (700, 40)])
@pytest.mark.parametrize("length", [2, 5])
def test_grids_of_any_size(name, size, length):
    video = torch.zeros(length, 3, *size, dtype=torch.uint8)
    _, grid = getattr(ca.recipes, name)(fps=None)(video)
    assert torch.equal(grid, _processed(name, [video], do_sample_frames=False)["video_grid_thw"])
