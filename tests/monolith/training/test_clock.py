import numpy as np

from monolith.training.clock import Clock


def test_wild_times_do_not_move_the_clock_and_it_never_goes_back():
    clock = Clock()
    clock.advance(np.full(100, 1000.0))
    for times in ([1e9], [4e9] * 500, [-5] * 500, [], [10] * 500):
        clock.advance(np.array(times, float))
        assert clock.now == 1000
    clock.advance(np.full(100, 2000.0))
    assert clock.now == 2000
