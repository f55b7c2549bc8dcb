"""Histories and counts, by looking through all earlier events for each one."""


def history(events, number, length):
    """Each event is (user, item, click, time). This is its user's clicked items."""
    user = events[number][0]
    clicked = [item for u, item, click, _ in events[:number] if u == user and click]
    return clicked[-length:] if user is not None else []


def count(events, number, half_life):
    """Of its item's clicks."""
    _, item, _, now = events[number]
    earlier = (e for e in events[:number] if e[1] == item)
    return sum(click * 0.5 ** ((now - time) / half_life) for _, _, click, time in earlier)
