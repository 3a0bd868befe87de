import pytest

from tests.support.videos import HAS_TORCHCODEC, decode_all, write_video

collect_ignore = [] if HAS_TORCHCODEC else ["test_torchcodec.py"]


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """60 frames of H.264 with B frames, and a keyframe every 12. Tests leave it as it is."""
    options = {"x264-params": "keyint=12:scenecut=0:bframes=2:b-adapt=0:b-pyramid=none"}
    return write_video(tmp_path_factory.mktemp("video") / "run.mp4", 60, options=options)


@pytest.fixture(scope="session")
def frames(video):
    return decode_all(video)
