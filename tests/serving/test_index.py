"""The index of item vectors, against an exact scan."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith import Table
from monolith_ops.table_set import TableSet
from monolith_ps.snapshot import sections
from monolith_serving.retrieval import index as index_module
from monolith_serving.retrieval.index import ItemIndex


def unit_vectors(random, count, dim):
    vectors = random.standard_normal((count, dim), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def exact(held, query, count):
    ids = np.array(list(held), np.int64)
    scores = np.reshape(list(held.values()), (len(ids), len(query))) @ query
    return ids[np.argsort(-scores)[:count]].tolist()


@settings(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.sets(st.integers(-20, 20)))))
def test_it_follows_any_puts_and_removals(changes):
    random, index, held = np.random.default_rng(0), ItemIndex(4), {}
    for is_put, chosen in changes:
        ids, vectors = np.array(list(chosen), np.int64), unit_vectors(random, len(chosen), 4)
        if is_put:
            index.put(ids, vectors)
            held |= dict(zip(ids.tolist(), vectors, strict=True))
        else:
            index.remove(ids)
            held = {id_: vector for id_, vector in held.items() if id_ not in chosen}
        query = unit_vectors(random, 1, 4)
        assert index.nearest(query, 7)[0][0].tolist() == exact(held, query[0], 7)
        assert set(index.sample(random, 5)) <= held.keys()


def test_its_codes_follow_vectors_that_move_come_and_go(monkeypatch):
    monkeypatch.setattr(index_module, "EXACT_ITEMS", 5000)
    random, index, held = np.random.default_rng(0), ItemIndex(64), {}
    for start in (0, 20_000, 10_000):
        ids, vectors = np.arange(start, start + 30_000), unit_vectors(random, 30_000, 64)
        index.put(ids, vectors)
        held |= dict(zip(ids.tolist(), vectors, strict=True))
    index.remove(gone := np.arange(0, 50_000, 7))
    held = {id_: held[id_] for id_ in held.keys() - set(gone.tolist())}
    queries = unit_vectors(random, 5, 64)
    assert index._codes
    for query, found in zip(queries, index.nearest(queries, 100)[0], strict=True):
        assert np.isin(exact(held, query, 100), found).mean() >= 0.98


def test_it_follows_a_table_by_its_changes_or_whole():
    tables, indexes = TableSet({"vectors": Table(4, ttl=10)}), [ItemIndex(4), ItemIndex(4)]
    cursor = 0
    for now, ids in ((1, np.arange(600)), (9, np.arange(500, 900)), (15, np.arange(5))):
        tables.read_or_admit(ids, [0, len(ids)], time=[now])
        tables.expire(now)
        latest = tables.seal(cursor)
        for index, since in zip(indexes, (cursor, 0), strict=True):
            chunks = tables.chunks(since, with_slots=False)
            index.load(page for chunk in chunks for page in sections.decode(chunk))
        cursor = latest
    for index in indexes:
        found = index.nearest(np.ones((1, 4), np.float32), 1000)[0][0]
        assert sorted(found) == [*range(5), *range(500, 900)]
