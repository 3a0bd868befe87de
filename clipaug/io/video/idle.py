"""Decoders that wait for their clip's next read.

Only a few wait in a process, so any number of clips may be held without running out of files.
Each step is one operation on a dict, so there is no lock for a fork to catch held.
"""

from __future__ import annotations

import os

from clipaug.io.video.decoder import Decoder

_MOST_WAITING = 4
_waiting: dict[int, Decoder] = {}


def take(owner: int) -> Decoder | None:
    return _waiting.pop(owner, None)


def leave(owner: int, decoder: Decoder) -> None:
    if _waiting.setdefault(owner, decoder) is not decoder:
        decoder.close()
    for oldest in list(_waiting)[:-_MOST_WAITING]:
        release(oldest)


def release(owner: int) -> None:
    if decoder := take(owner):
        decoder.close()


def _release_all() -> None:
    for owner in list(_waiting):
        release(owner)


if hasattr(os, "register_at_fork"):
    # A child would share each file's position with its parent.
    os.register_at_fork(after_in_child=_release_all)
