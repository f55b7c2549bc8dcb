"""Where columns by item or by user come from."""

from dataclasses import KW_ONLY

from monolith.data.source import Data
from monolith_base.settings import Name, settings


@settings
class AttributeFile(Data):
    """A row for each item, or each user. It is read as `Data` is, and may be a frame too.

    Args:
        key: Its column of ids. They are those of the examples' column of the same name or, with
            `recommend`, of the item's or the user's.

    >>> items = AttributeFile("items.csv", key="item")
    """

    _: KW_ONLY
    key: Name

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.path is None:
            raise ValueError("it needs a `path`")
        if self.time or self.weight or self.max_bad_share:
            raise ValueError("`time`, `weight` and `max_bad_share` are only for `data`")
