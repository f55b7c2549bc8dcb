"""A tower in pieces trains as Keras trains it whole."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monolith_ps.protocol import tower_pieces
from monolith_ps.shard.dense import DenseVariables
from monolith_ps.shard.optimizers import find_optimizer
from monolith_ps.shard.tower_piece import Declaration, TowerPiece

SHAPES = [(300, 500), (), (7,), (200, 400), (3, 4)]
TRAINABLE = [True, True, False, True, True]


@given(st.lists(st.integers(0, 400_000), max_size=6), st.integers(1, 6))
def test_pieces_cover_the_tower_in_order_and_are_even(sizes, shards):
    weights = [np.empty(size, np.float32) for size in sizes]
    pieces = tower_pieces.cut_tower(weights, shards)
    reached = [0] * len(sizes)
    for variable, start, stop in (cuts := [cut for piece in pieces for cut in piece]):
        assert start == reached[variable]
        reached[variable] = stop
    assert (reached, cuts) == (sizes, sorted(cuts))
    if sum(sizes) >= shards << 16:
        assert np.ptp([sum(cut.stop - cut.start for cut in piece) for piece in pieces]) <= shards


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9}),
        ("SGD", {"momentum": 0.5, "nesterov": True, "weight_decay": 0.1}),
        ("Adagrad", {}),
        ("RMSprop", {}),
        ("Adam", {}),
        ("Adam", {"learning_rate": 0.1, "beta_1": 0.5, "beta_2": 0.9, "epsilon": 0.01}),
        ("AdamW", {"learning_rate": 0.1}),
    ],
)
def test_pieces_reach_the_state_of_keras_and_go_on_from_it(name, arguments):
    random = np.random.default_rng(0)
    weights = [np.asarray(random.normal(size=shape), np.float32) for shape in SHAPES]
    weights[-1][:] = 0
    variables = [keras.Variable(w, trainable=t) for w, t in zip(weights, TRAINABLE, strict=True)]
    whole = DenseVariables(variables, getattr(keras.optimizers, name)(**arguments), ["moments"])
    for shards, saved in ((3, False), (2, True)):
        cuts, pieces = tower_pieces.cut_tower(weights, shards, uncut=1), []
        for own in cuts:
            arrays, starts = (
                {c.variable: c.of(weights[c.variable]) for c in own},
                [c.start for c in own],
            )
            declared = Declaration(arrays, TRAINABLE, ["moments"], starts)
            pieces.append(TowerPiece(declared, find_optimizer(name, arguments)))
            if saved:
                pieces[-1].load_state(whole.state())
        for _ in range(3):
            values = [np.asarray(random.normal(size=shape), np.float32) for shape in SHAPES]
            whole.apply([v for v, t in zip(values, TRAINABLE, strict=True) if t], 5)
            variables[2].assign(values[2])
            for piece, own in zip(pieces, cuts, strict=True):
                parts = [(TRAINABLE[c.variable], c.of(values[c.variable])) for c in own]
                gradients = np.concatenate([part for trains, part in parts if trains], None)
                piece.apply(gradients, [part for trains, part in parts if not trains], 5)
        joined = tower_pieces.join_pieces([piece.state() for piece in pieces], whole.shapes())
        for key, expected in whole.state().items():
            np.testing.assert_allclose(joined[key], expected, 1e-4, 1e-5, err_msg=key)


@pytest.mark.parametrize(
    ("name", "arguments"), [("lion", {}), ("adam", {"clipnorm": 1}), ("sgd", {"momentum": "high"})]
)
def test_other_optimizers_are_left_to_keras(name, arguments):
    assert find_optimizer(name, arguments) is None
