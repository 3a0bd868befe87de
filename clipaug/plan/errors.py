"""Errors that gain their context further up, where it is known."""


class InputError(ValueError):
    """A call cannot be done on this input. Users get it as a plain ValueError."""

    _has_context = False

    def add_context(self, name: str) -> None:
        """Put a name in front of the message, unless a nearer one is there already."""
        if not self._has_context:
            self._has_context, self.args = True, (f"{name}: {self}",)


class WrongChannels(InputError):
    """The channel count does not suit an op, which often means a wrong `layout=`."""

    def __init__(self, message: str, accepted: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.accepted = accepted


class Unstackable(InputError):
    """Clip `index` of a batch does not end like clip 0."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class TooLarge(InputError):
    """A result would not fit in the machine's memory."""


class NotAClip(InputError):
    """A value is not a clip, or not one that is supported."""
