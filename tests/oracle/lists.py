"""Recall, NDCG and the three baselines, over all items and with no bounded list."""

import collections
import math

HALF_LIVES = (600, 2 * 3600, 86400, 7 * 86400, 60 * 86400)


def figures(lists, asked):
    """`lists` are by user, and `asked` has (user, item)."""
    places = [lists[user].index(item) for user, item in asked if item in lists[user][:10]]
    return len(places) / len(asked), sum(1 / math.log2(2 + p) for p in places) / len(asked)


def baselines(events, asked):
    """`events` are (user, item, time), in order. Ties go to the lower item."""
    histories, pairs, now = collections.defaultdict(list), collections.Counter(), events[-1][2]
    for user, item, _ in events:
        for distance, earlier in enumerate(reversed(histories[user][-5:]), start=1):
            if earlier != item:
                pairs[earlier, item] += 1 / distance
                pairs[item, earlier] += 1 / distance
        histories[user].append(item)

    def counts(half_life):
        total = collections.Counter()
        for _, item, time in events:
            total[item] += 0.5 ** ((now - time) / half_life)
        return total

    popular = counts(math.inf)

    def judged(key):
        lists = {
            user: sorted(popular.keys() - set(histories[user]), key=lambda i: (key(user, i), i))
            for user, _ in asked
        }
        return figures(lists, asked)

    def covisits(user, item):
        last = reversed(histories[user][-10:])
        return -sum(0.7**n * pairs[own, item] for n, own in enumerate(last)), -popular[item]

    return {
        "popular": judged(lambda _, item: -popular[item]),
        "recent": max(judged(lambda _, i, c=counts(h): -c[i]) for h in HALF_LIVES),  # noqa: B008
        "covisits": judged(covisits),
    }
