"""Phrases for messages, in the lowest layer so that all may use them."""


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Such as "1 video" and "1,200 videos"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
