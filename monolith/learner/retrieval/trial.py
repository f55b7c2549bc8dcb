"""Asks for new events before they are learned. That measures the model, and trains the blend on
just what serving will show it."""

from typing import NamedTuple

import numpy as np

from monolith.quality.lists import TOP, ListMetrics, all_lists, hits_in
from monolith_features.stateful.records import distinct
from monolith_serving.retrieval.blend import SIGNALS
from monolith_serving.retrieval.events import Events
from monolith_serving.retrieval.recommender import Recommender
from monolith_serving.retrieval.sources import Query

# Asking costs more than the rest of a step. After so many events a falling share is asked for.
_ALL_ASKED, _LEAST_SHARE = 100_000, 1 / 16


class Trial(NamedTuple):
    metrics: ListMetrics
    gradients: list[np.ndarray]  # Of the blend.


def hold_trial(recommender: Recommender, events: Events, random: np.random.Generator) -> Trial:
    share = np.clip(_ALL_ASKED / max(recommender.sources.summary["events"], 1), _LEAST_SHARE, 1)
    asked, metrics = events.only(random.random(len(events.items)) < share), ListMetrics()
    users, owners = distinct(asked.users)
    signals, slopes, hits = [np.empty((0, len(SIGNALS)), np.float32)], [np.empty(0, np.float32)], 0
    if len(users):
        found = recommender.sources.candidates(users, Query(TOP))
        metrics.add(hits_in(all_lists(recommender, users, found)[owners], asked.items), 1 / share)
        for user, candidates in enumerate(found):
            # The loss is a softmax over the candidates, for each event whose item is among them.
            chosen = (candidates.ids[:, None] == asked.items[owners == user]).sum(axis=1, dtype="f")
            if total := chosen.sum():
                scores = recommender.blend.scores(candidates.signals)
                odds = np.exp(scores - scores.max())
                signals.append(candidates.signals)
                slopes.append(total * odds / odds.sum() - chosen)
                hits += total
    means = np.concatenate(slopes) / max(hits, 1)
    return Trial(metrics, recommender.blend.gradients(np.concatenate(signals), means))
