"""Errors that gain their context further up, where it is known."""


class InputError(ValueError):
    """A step cannot be done on this clip. Users get it as a plain ValueError."""

    _has_context = False

    def add_context(self, who: str) -> None:
        """Put a name in front of the message, unless a nearer one is there already."""
        if not self._has_context:
            self._has_context, self.args = True, (f"{who}: {self}",)


class WrongChannels(InputError):
    """The channel count does not suit an op, which often means a wrong `layout=`."""

    def __init__(self, message: str, accepted: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.accepted = accepted
