import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith import HashTable, Segment, Table, initializers, optimizers
from tests.oracle.chunks import counts_of, rows_of
from tests.oracle.table import DictTable

SPECIAL_IDS = [0, -1, -2, -3, -(2**63), 2**63 - 1]
OPTIMIZERS = [
    optimizers.SGD(0.1),
    optimizers.Adagrad(0.1),
    optimizers.RowwiseAdagrad(0.1),
    optimizers.Adam(0.05, weight_decay=0.1),
    optimizers.Ftrl(0.1, l1=0.3, l2=0.1, beta=0.5),
]


def plain(dim=2, **keys):
    """A table whose rows start at 1, and from which a gradient is simply subtracted."""
    keys = {"optimizer": optimizers.SGD(1.0), "initializer": initializers.Constant(1)} | keys
    return HashTable(dim, **keys)


def compare_with_oracle(keys, seed, calls, size, universe):
    table, oracle = HashTable(**keys), DictTable(Table(**keys))
    random = np.random.default_rng(seed)
    pool = np.concatenate([SPECIAL_IDS, random.integers(-(2**63), 2**63, universe)])
    for now in range(calls):
        ids = pool[(random.random(size) ** 2 * len(pool)).astype(int)].tolist()
        action = random.random()
        if action < 0.55:
            how = {"training": action < 0.4, "time": max(0, now - random.integers(5))}
            found, expected = table.lookup(np.array(ids), **how), oracle.lookup(ids, **how)
            np.testing.assert_allclose(found, expected, atol=2e-4, rtol=1e-4)
            continue
        gradients = random.normal(size=(size, keys["dim"])).astype(np.float32)
        table.apply_gradients(np.array(ids), gradients)
        oracle.apply_gradients(ids, gradients)
        if action > 0.9:
            assert table.expire(now) == oracle.expire(now)
        assert len(table) == len(oracle.rows)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda o: o.name)
def test_a_million_random_operations_agree_with_a_dict(optimizer):
    keys = {"dim": 21, "optimizer": optimizer, "initializer": initializers.Constant(0.25)}
    compare_with_oracle(keys | {"admit_after": 2, "ttl": 60}, 0, 500, 2000, universe=60_000)


@settings(max_examples=30)
@given(
    keys=st.fixed_dictionaries(
        {
            "dim": st.integers(1, 40),
            "optimizer": st.sampled_from(OPTIMIZERS),
            "initializer": st.just(initializers.Constant(0.5)),
            "admit_after": st.integers(1, 3),
            "ttl": st.integers(1, 30),
            "max_rows": st.none() | st.integers(256, 700),
        }
    ),
    seed=st.integers(0, 99),
)
def test_any_policy_agrees_with_a_dict(keys, seed):
    compare_with_oracle(keys, seed, calls=30, size=400, universe=1500)


def test_special_ids_are_rows_of_their_own():
    table = plain(1, ttl=10)
    table.lookup(SPECIAL_IDS, training=True, time=0)
    table.apply_gradients(SPECIAL_IDS, [[g] for g in range(6)])
    assert table.lookup(SPECIAL_IDS).numpy().ravel().tolist() == [1, 0, -1, -2, -3, -4]
    assert table.lookup([2**64 - 2, -3]).numpy().ravel().tolist() == [-1, -2]
    assert (table.expire(9), table.expire(10), len(table)) == (0, 6, 0)


@pytest.mark.parametrize("initializer", [initializers.Uniform(-1, 1), initializers.Normal(0.5)])
def test_a_new_row_depends_only_on_seed_table_and_id(initializer):
    def first_rows(ids, **keys):
        return HashTable(8, initializer=initializer, **keys).lookup(ids, training=True).numpy()

    ids = np.arange(5000)
    rows = first_rows(ids)
    assert (first_rows(ids[::-7]) == rows[::-7]).all()
    assert (first_rows(ids, seed=1) != rows).mean() > 0.999
    assert (first_rows(ids, name="other") != rows).mean() > 0.999
    deviation = 0.5 if initializer.name == "normal" else 3**-0.5
    assert (rows.mean(), rows.std()) == pytest.approx((0, deviation), abs=0.01)
    assert np.abs(np.corrcoef(rows.T) - np.eye(8)).max() < 0.06


def test_an_id_that_returns_starts_with_fresh_slots():
    table = HashTable(4, optimizer=optimizers.Adam(), ttl=5)
    lives = []
    for now in (0, 100):
        table.expire(now)
        table.lookup([7], training=True, time=now)
        table.apply_gradients([7], [[1, 2, 3, 4]])
        lives.append(rows_of(table._tables)["table", 7][1])
    assert lives[0] == lives[1]


def test_scoring_a_million_unseen_ids_changes_nothing():
    table = HashTable(4, admit_after=2, ttl=5)
    table.lookup([1, 1, 2], training=True, time=3)
    before = rows_of(table._tables), counts_of(table._tables), table._tables.stats()
    assert not table.lookup(np.arange(1, 1_000_002), time=99)[1:].numpy().any()
    assert (rows_of(table._tables), counts_of(table._tables), table._tables.stats()) == before


def test_segments_have_their_own_rules():
    extra = Segment(1, optimizer=optimizers.SGD(0.5), initializer=initializers.Constant(9))
    table = plain(segments={"bias": extra})
    table.lookup([3], training=True)
    table.apply_gradients([3], [[1, 2, 2]])
    assert table.lookup([3]).numpy().tolist() == [[0, -1, 8]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e30])
def test_a_gradient_that_is_not_finite_never_reaches_a_row(bad):
    table = plain()
    table.lookup([1, 2], training=True)
    table.apply_gradients([1, 2], [[1, bad], [1, 1]])
    assert table.lookup([1, 2]).numpy().tolist() == [[1, 1], [0, 0]]
    assert table._tables.stats()["table"].refused_gradients == 1


def test_admission_by_probability_is_seeded_and_counts_occurrences():
    def admitted(seed, repeats):
        table, ids = plain(1, admit_probability=0.1, seed=seed), np.arange(20_000)
        table.lookup(np.tile(ids, repeats), training=True)
        return table.lookup(ids).numpy()

    assert admitted(0, 1).mean() == pytest.approx(0.1, abs=0.01)
    assert admitted(0, 5).mean() == pytest.approx(1 - 0.9**5, abs=0.015)
    assert (admitted(0, 1) == admitted(0, 1)).all()
    assert (admitted(0, 1) != admitted(1, 1)).any()


def test_counts_last_a_period_and_are_then_forgotten():
    table = plain(admit_after=2, admit_period=50_000)
    soon, late = np.arange(-1000, 0), np.arange(-2000, -1000)
    table.lookup(np.concatenate([soon, late]), training=True)
    sizes = []
    for start in range(0, 1_000_000, 10_000):
        table.lookup(np.arange(start, start + 10_000), training=True)
        if start == 20_000:
            assert table.lookup(soon, training=True).numpy().all()
        sizes.append(table._tables.stats()["table"].bytes)
    assert not table.lookup(late, training=True).numpy().any()
    assert len(table) == 1000  # And none of the million was admitted early.
    assert max(sizes[50:]) <= 1.1 * max(sizes[:25])


def test_it_works_inside_a_function_with_any_shape_of_ids():
    table = plain(3, ttl=10)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.int32), tf.TensorSpec([], tf.int64)])
    def step(ids, now):
        table.expire(now)
        rows = table.lookup(ids, training=True, time=now)
        assert rows.shape.as_list() == [None, 2, 3]
        table.apply_gradients(ids, tf.ones_like(rows))
        return table.lookup(ids)[..., 0]

    assert step([[1, 1], [2, 3]], 0).numpy().tolist() == [[-1, -1], [0, 0]]
    assert step([[1, 4]], 10).numpy().tolist() == [[0, 0]]
    assert step(np.zeros((0, 2), np.int32), 10).shape == (0, 2)
    assert len(table) == 2


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t: t.lookup([1.5]), "ids must be integers"),
        (lambda t: t.lookup(["a"]), "ids must be integers"),
        (lambda t: t.lookup([1], training=True), "needs `time=`"),
        (lambda t: t.lookup([1], training=True, time=1.7e12), "seconds since 1970"),
        (lambda t: t.lookup([1], training=True, time=[1, 2]), "one number"),
        (lambda t: t.apply_gradients([1], [[1, 2, 3]]), r"shape \(1, 2\)"),
        (lambda t: t.apply_gradients([1], tf.ones([1, 2], tf.float64)), "float32"),
        (lambda t: HashTable(0), "^Table: dim: it should be greater than or equal to 1, got 0$"),
        (lambda t: HashTable(2, ttl="soon"), "duration"),
        (lambda t: HashTable(2, admit_after=2, admit_probability=0.5), "not both"),
    ],
)
def test_misuse_is_a_clear_error(misuse, message):
    with pytest.raises((TypeError, ValueError, tf.errors.InvalidArgumentError), match=message):
        misuse(plain(ttl=5))
