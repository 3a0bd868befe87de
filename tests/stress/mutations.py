"""Damaging files and text at random, and judging how a reader takes it."""

import signal
import traceback
from contextlib import contextmanager
from pathlib import Path

import clipaug as ca

_PACKAGE = Path(ca.__file__).parent
# Of this process's own processor time, which other work on the machine does not use up.
_PATIENCE_SECONDS = 10


def mutated(rand, content, words):
    """With a few parts of `content` dropped, repeated, changed or replaced by one of `words`."""
    for _ in range(rand.choice([1, 1, 2, 3, 8])):
        at = rand.randint(0, len(content))
        end, word = at + rand.choice([0, 1, 1, 2, 4, 8, 40]), rand.choice(words)
        before, part, after = content[:at], content[at:end], content[end:]
        content = rand.choice(
            [
                before + after,
                before + part * rand.choice([2, 2, 3, 300]) + after,
                before + rand.randbytes(len(part)) + after,
                before + word + after,
                before + word + after,
                before + word + content[at + len(word) :],
                before + word + content[at + len(word) :],
                before if rand.random() < 0.3 else content.replace(part, word, 99),
            ]
        )
    return content


class TooSlow(BaseException):
    pass


def _give_up(*_):
    raise TooSlow


@contextmanager
def only_own_errors(kinds, naming, case):
    """Gives a list that gains the error, if there is one.

    It must be one of `kinds`, come from a `raise` in clipaug, and name the input.
    """
    refusals, before = [], signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE_SECONDS)
    try:
        yield refusals
    except (Exception, TooSlow) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_own = Path(last.filename).is_relative_to(_PACKAGE) and last.line.startswith("raise")
        if not (is_own and isinstance(error, kinds) and str(naming) in str(error)):
            raise AssertionError(f"{type(error).__name__} for {case}"[:2000]) from error
        refusals.append(error)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
