"""What makes a model find items, and not only score them."""

from dataclasses import KW_ONLY
from typing import Annotated

from pydantic import Field

from monolith_base.settings import Name, settings


@settings
class Recommend:
    """Each example is something that a user did with an item.

    Args:
        user, item: Their columns, or features that read those.
        when: A label or column. Only examples in which it is above 0 count as done. By default
            that is the first label, if it is one of 0 and 1.
        exclude_seen: Leaves out of a user's list the items that the user has had.
        dim: The length of users' and items' vectors.
        replays: For each new event, the towers also train on this many earlier ones.

    >>> shop = Recommend("user_id", "item_id", exclude_seen=False)
    """

    user: Name
    item: Name
    _: KW_ONLY
    when: Name | None = None
    exclude_seen: bool = True
    dim: Annotated[int, Field(ge=2, le=1024, multiple_of=2)] = 64
    replays: Annotated[int, Field(ge=0, le=64)] = 8

    def __post_init__(self) -> None:
        if self.user == self.item:
            raise ValueError(f"`user` and `item` must be two columns, got {self.user!r} for both")
