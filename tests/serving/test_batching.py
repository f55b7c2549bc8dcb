import concurrent.futures
import threading

import numpy as np
import pyarrow as pa
import pytest

from monolith_base.network import Refusal
from monolith_serving.ranker import batching
from monolith_serving.ranker.candidates import invalid
from tests.serving.waiting import eventually


@pytest.mark.parametrize(("last", "calls"), [([5], [4]), ([5.0], [1, 3]), ([-1], [1, 1, 2, 4])])
def test_waiting_requests_share_a_call_and_each_gets_its_own_answer(monkeypatch, last, calls):
    monkeypatch.setattr(batching, "_MAX_WAIT_SECONDS", 60)
    may_end, sizes = threading.Event(), []

    def score(columns, count, deadline, enlarge):
        sizes.append(count)
        may_end.wait(60)
        if min(values := columns["x"].to_numpy()) < 0:
            raise invalid("negative")
        return 10.0 * values[:, None]

    batcher, requests = batching.Batcher(score), [[1], [2, 3], [4], last]
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        answers = []
        for number, values in enumerate(requests):
            given = {"x": pa.array(values)}, len(values), 0, lambda: None
            answers.append(threads.submit(batcher.scores, *given))
            eventually(lambda number=number: sizes and len(batcher._waiting) == number)
        may_end.set()
    assert sorted(sizes[1:]) == calls
    for values, answer in zip(requests, answers, strict=True):
        if min(values) < 0:
            assert isinstance(answer.exception(), Refusal)
        else:
            np.testing.assert_array_equal(answer.result()[:, 0], np.multiply(values, 10))
