"""Things that change places, such as left and right wrists, or "push left" and "push right"."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from clipaug.targets.wrappers import plain

Pairs = tuple[tuple[Any, Any], ...]


def checked_pairs(
    owner: str, name: str, given: Iterable[Any], allowed: range | None = None
) -> Pairs:
    """From pairs or a dict. A pair may stand both ways round."""
    try:
        rows = given.items() if isinstance(given, Mapping) else plain(given)
        pairs = tuple(dict.fromkeys((a, b) for a, b in (sorted(map(plain, row)) for row in rows)))
    except (TypeError, ValueError):
        raise ValueError(f"{owner}: {name} must be a list of pairs, got {given!r}.") from None
    pairs = tuple((a, b) for a, b in pairs if a != b)
    members = [member for pair in pairs for member in pair]
    for member in members:
        if members.count(member) > 1:
            raise ValueError(f"{owner}: {name} gives {member!r} two partners.")
        if allowed is not None and member not in allowed:
            raise ValueError(
                f"{owner}: {name} must be from 0 to {len(allowed) - 1}, got {member!r}."
            )
    return pairs


def partners(pairs: Pairs) -> dict[Any, Any]:
    return {**dict(pairs), **{second: first for first, second in pairs}}
