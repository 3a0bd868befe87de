"""Errors that gain their context further up, where it is known."""


class Refusal(ValueError):
    """A step cannot be done on this clip. Users get it as a plain ValueError."""

    _blamed = False

    def blame(self, who: str) -> None:
        """Put a name in front of the message, unless a nearer one is there already."""
        if not self._blamed:
            self._blamed, self.args = True, (f"{who}: {self}",)


class WrongChannels(Refusal):
    """The channel count does not suit an op, which often means a wrong `layout=`."""

    def __init__(self, message: str, accepted: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.accepted = accepted
