"""What a model is to predict."""

from collections.abc import Mapping
from dataclasses import KW_ONLY

from monolith_ops.settings import Name, settings


@settings
class Label:
    """A column of 0 and 1, or with `at_least` any numbers, of which the high ones count as 1.

    >>> liked = Label("rating", at_least=8)
    """

    column: Name
    _: KW_ONLY
    at_least: float | None = None


Labels = str | Label | Mapping[str, str | Label]


def as_tasks(labels: Labels) -> dict[str, Label]:
    """Each task's label, by the task's name. A lone label is named after its column."""
    if not isinstance(labels, Mapping):
        labels = {labels if isinstance(labels, str) else labels.column: labels}
    if not labels:
        raise ValueError("a model needs at least one label")
    return {
        task: Label(label) if isinstance(label, str) else label for task, label in labels.items()
    }
