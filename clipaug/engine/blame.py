"""Finding the transform that made two clips of a batch end differently."""

from __future__ import annotations

from clipaug.plan.drawing import Drawing
from clipaug.plan.spec import Spec


def _history(drawing: Drawing) -> list[tuple[int, str, Spec]]:
    """(place, transform, spec after it), starting with the source."""
    history = [(0, "", drawing.source)]
    for op, (author, place) in zip(drawing.ops, drawing.authors, strict=False):
        spec = op.after(history[-1][2])
        if history[-1][0] == place:
            history.pop()
        history.append((place, type(author).__name__, spec))
    return history


def why_unlike(one: Drawing, other: Drawing) -> str:
    if one.spec.num_frames != other.spec.num_frames:
        return "Pass clips of one length, or bring them to one with RandomTemporalCrop."
    histories = _history(one), _history(other)
    agreed = {(place, spec) for place, _, spec in histories[0]}
    agreed &= {(place, spec) for place, _, spec in histories[1]}
    if not agreed:
        return (
            "They came in different, and no step makes them alike. End the pipeline with a fixed "
            "size, such as Resize((height, width)) or CenterCrop, or with ca.PadBatch, and one "
            "dtype."
        )
    shared = {step[0] for step in histories[0]} & {step[0] for step in histories[1]}
    suspects = []
    for history in histories:
        last = max(at for at, (place, _, spec) in enumerate(history) if (place, spec) in agreed)
        changes = [at for at in range(last, len(history)) if history[at][2] != history[last][2]]
        if changes:
            place, name, _ = history[changes[0]]
            suspects.append((place in shared, name))
    if not suspects:
        return "Bring them to one size before they are mixed."
    # A step that only one of the clips took is likelier than one that both took.
    culprit = min(suspects)[1]
    return (
        f"{culprit} drew differently for them. Draw once for the batch with ca.PerBatch(...) "
        "around it, or follow it with ca.PadBatch or a step to a fixed size."
    )
