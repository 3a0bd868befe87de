import platform

import pytest

from tests.support.videos import decode_all, write_video

# The dev extra has no torchcodec there: its Arm wheels need a newer torch than CI's oldest.
collect_ignore = ["test_torchcodec.py"] if platform.machine() == "aarch64" else []


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """60 frames of H.264 with B frames, and a keyframe every 12. Tests leave it as it is."""
    options = {"x264-params": "keyint=12:scenecut=0:bframes=2:b-adapt=0:b-pyramid=none"}
    return write_video(tmp_path_factory.mktemp("video") / "run.mp4", 60, options=options)


@pytest.fixture(scope="session")
def frames(video):
    return decode_all(video)
