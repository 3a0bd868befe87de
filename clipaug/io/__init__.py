"""Clips on disk, which are decoded only as far as they are read."""

from importlib import import_module
from typing import Any

_KINDS = {
    "video": ("video", "VideoClip"),
    "frames": ("frames", "FramesClip"),
    "array": ("arrays", "ArrayClip"),
    "cached": ("cache", "CachedClip"),
    "compact": ("compact", "CompactClip"),
    "part": ("lazy", "SubClip"),
    "remote": ("remote", "RemoteFile"),
}


def restore_clip(kind: str, arguments: dict[str, Any]) -> Any:
    """Rebuilds a lazy clip or its file, unopened. Pickles call this, so it must never move."""
    if kind not in _KINDS:
        raise ValueError(f"This {kind!r} clip was stored by a newer clipaug. Upgrade to load it.")
    module, name = _KINDS[kind]
    return getattr(import_module(f"{__name__}.{module}"), name)(**arguments)
