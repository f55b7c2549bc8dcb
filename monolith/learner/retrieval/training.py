"""Retrieval's part of a step."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from monolith.learner.retrieval.negatives import draw_contest
from monolith.learner.retrieval.replay import draw_earlier, remember_users
from monolith.learner.retrieval.trial import Trial, hold_trial
from monolith.models.two_tower import TwoTower
from monolith.tower.retrieval_towers import Contest, RetrievalTowers, Side
from monolith_features.attributes import Attributes
from monolith_features.id_mapper import NO_ID
from monolith_features.pooling import Lookup
from monolith_features.stateful import layouts
from monolith_features.stateful.plan import item_names
from monolith_features.stateful.records import ONLY_ROW, State, Writes
from monolith_features.stateful.schema import StatefulSchema
from monolith_features.stateful.tower_features import TowerFeatures
from monolith_ops.tf.arrays import as_tensor, view
from monolith_ps.snapshot.sections import Section
from monolith_serving.retrieval.covisits import add_pairs
from monolith_serving.retrieval.events import Events
from monolith_serving.retrieval.histories import Recent, extend_histories
from monolith_serving.retrieval.index import ItemIndex
from monolith_serving.retrieval.items import are_live, count_events
from monolith_serving.retrieval.recommender import Recommender, Score
from monolith_serving.retrieval.retriever import Retriever

_ANNOUNCED_AT_ONCE = 4096


@dataclasses.dataclass(frozen=True)
class Lesson:
    """All that one step will learn. It still lacks the rows of TOWER_ROWS for its `ids`."""

    users: tuple[Lookup, np.ndarray]
    items: tuple[Lookup, np.ndarray]
    item_ids: np.ndarray
    are_live: np.ndarray  # Histories also have items that have expired, which get no vector.
    contest: Contest
    trial: Trial
    writes: Writes  # The items' vectors are zeros until `learn`.

    @property
    def ids(self) -> np.ndarray:
        return np.concatenate([view(self.users[0].ids), view(self.items[0].ids)])


class RetrievalTraining:
    """It has its own index, as the tables may be on shards."""

    def __init__(self, schema: StatefulSchema, attributes: Attributes, given: TwoTower, seed: int):
        assert schema.recommend
        self._schema, self._options, self._seed = schema, schema.recommend, seed
        self._attributes, dim = attributes, schema.recommend.dim
        self._users = TowerFeatures(schema, "users", attributes)
        self._items = TowerFeatures(schema, "items", attributes)
        self.towers = RetrievalTowers(given, self._users.pooling, self._items.pooling, dim, seed)
        self._vectors = layouts.vectors(dim)
        self.index = ItemIndex(dim)
        # Places in the `items` file, of those that need a vector, and which of them are new.
        self._unannounced, self._known_items = np.empty(0, int), np.empty(0, np.int64)
        self.forgotten_items = np.empty(0, np.int64)  # The file does not bring these back.
        self.announce(self._known_items)

    @property
    def has_announced(self) -> bool:
        return not len(self._unannounced)

    def announce(self, known: np.ndarray | None) -> None:
        """The next steps give the items of the `items` file their vectors, and make those live that
        are not `known` from an earlier file. None says that the file is as it was."""
        table = self._attributes.get("items")
        self._unannounced = np.arange(len(table.ids) if table and known is not None else 0)
        self._known_items = self._known_items if known is None else known

    def load_index(self, vectors: Iterable[Section]) -> None:
        self.index = ItemIndex(self._options.dim)
        self.index.load(vectors)

    def retriever(self, score: Score | None) -> Retriever:
        def weights() -> list[np.ndarray]:
            return [variable.numpy() for variable in self.towers.variables]

        return Retriever(self._schema, self._attributes, self.towers.user_graph, weights, score)

    def prepare(
        self, state: State, recommender: Callable[[], Recommender], events: Events, step: int
    ) -> Lesson:
        summary = state.read(layouts.SUMMARY, ONLY_ROW)
        if not events.times.any():  # Without times, each example takes a second.
            events = events._replace(times=summary["time"] + 1 + np.arange(len(events.times)))
        random, done = np.random.default_rng([self._seed, step]), events.only(events.are_done)
        trial = hold_trial(recommender(), done, random)
        before = int(summary["events"][0])
        recent, writes = extend_histories(state, done)
        writes |= add_pairs(state, done.items, recent) | remember_users(done.users, before)
        refreshed, events = self._with_announced(events, summary["time"][0])
        writes |= count_events(state, summary, events)

        count = self._options.replays * len(done.items)
        users, items, earlier = draw_earlier(state, random, count, before)
        item_ids, contest = draw_contest(
            state,
            self.index,
            random,
            np.concatenate([done.items, items]),
            Recent._make(map(np.concatenate, zip(recent, earlier, strict=True))),
            before + len(done.items),
            self._options.exclude_seen,
            others=np.concatenate([events.items, refreshed]),
        )
        live = are_live(state.read(layouts.ITEMS, item_ids)) | np.isin(item_ids, events.items)
        writes |= self._vectors.write(item_ids[live], np.zeros(live.sum(), self._vectors.dtype))
        for_users = self._users.prepare(np.concatenate([done.users, users]))
        for_items = self._items.prepare(item_ids)
        return Lesson(for_users, for_items, item_ids, live, contest, trial, writes)

    def learn(self, lesson: Lesson, rows: np.ndarray) -> tuple[np.ndarray, list[Any], Writes]:
        """The gradients of those rows and of the weights, and the items' vectors."""
        of_users, of_items = np.split(rows, [len(lesson.users[0].ids) * self._options.dim])
        given = Side(of_users, *lesson.users), Side(of_items, *lesson.items), lesson.contest
        *row_gradients, gradients, vectors = self.towers.gradients(
            *tf.nest.map_structure(lambda v: v if tf.is_tensor(v) else as_tensor(v), given)
        )
        live = lesson.item_ids[lesson.are_live], view(vectors)[lesson.are_live]
        self.index.put(*live)
        written = self._vectors.write(*live)
        return np.concatenate(row_gradients), [*lesson.trial.gradients, *gradients], written

    def _with_announced(self, events: Events, now: float) -> tuple[np.ndarray, Events]:
        """The next of the file's items, and the events with those that are new as if just shown."""
        places, self._unannounced = np.split(self._unannounced, [_ANNOUNCED_AT_ONCE])
        if not len(places):
            return self._known_items[:0], events
        table, column = self._attributes["items"], self._schema.item_column
        places = places[~np.isin(table.ids[places], self.forgotten_items)]
        new = places[~np.isin(table.ids[places], self._known_items)]
        names = item_names(column, table.rows[column].take(new)).to_numpy(zero_copy_only=False)
        times = np.full(len(new), events.times[-1] if len(events.times) else now)
        shown = Events(
            np.full(len(new), NO_ID), table.ids[new], names, times, np.zeros(len(new), bool)
        )
        return table.ids[places], Events._make(map(np.concatenate, zip(events, shown, strict=True)))
