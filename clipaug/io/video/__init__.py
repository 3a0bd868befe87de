"""Video files, through PyAV. Importing this package imports PyAV."""

from clipaug.io.video.clip import VideoClip

__all__ = ["VideoClip"]
