"""Which of some names is the user's, and which the item's."""

import re
from collections.abc import Iterable

from monolith_features.schema import Schema

USER_NAMES = "user|uid|visitor|customer|member|reader|reviewer|account|client|buyer|session"
ITEM_NAMES = (
    "item|iid|product|sku|asin|movie|film|video|track|song|article|news|story|book|document|doc|"
    "content|post|page|url|game"
)


def named_like(usual: str, names: Iterable[str]) -> str | None:
    """The earlier of the `usual` names wins."""
    bare = [(name, re.sub(r"[^a-z\d]", "", name.lower())) for name in names]
    patterns = (rf"(click)?{name}(id|key|code|no)?" for name in usual.split("|"))
    return next((name for p in patterns for name, own in bare if re.fullmatch(p, own)), None)


def input_like(usual: str, schema: Schema) -> str | None:
    """By the name of a feature that reads it, or else by its own."""
    reading = [n for n, f in schema.features.items() if not (f.cross or f.has_memory or f.dense)]
    feature = named_like(usual, reading)
    return schema.column_of(feature) if feature else named_like(usual, schema.columns())
