import itertools
import threading

import pytest

from monolith.data.pipeline import Pipeline


@pytest.mark.parametrize("depth", [0, 1, 4])
def test_an_error_reaches_the_caller_after_the_items_before_it(depth):
    seen = []
    with pytest.raises(ZeroDivisionError), Pipeline(depth) as pipeline:
        inverses = pipeline.map("invert", lambda n: 6 // n, pipeline.stage("read", [3, 2, 0, 1]))
        for item in pipeline.map("negate", lambda n: -n, inverses):
            seen.append(item)
    assert seen == [-2, -3]


def test_a_stage_runs_ahead_to_its_depth_and_ends_with_the_pipeline():
    made, is_full, threads = [], threading.Event(), threading.active_count()

    def make(number):
        made.append(number)
        if number == 4:
            is_full.set()
        return number

    with Pipeline(3) as pipeline:
        items = pipeline.map("make", make, itertools.count())
        assert next(items) == 0
        assert is_full.wait(60)
    assert made == [0, 1, 2, 3, 4]  # One taken, three queued, and one waiting for room.
    assert threading.active_count() <= threads
