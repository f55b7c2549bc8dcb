import concurrent.futures
import contextlib
import threading
import time


def eventually(condition, seconds=60):
    """Returns the condition's first true value. The limit only ends a test that would hang."""
    limit = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < limit, "it never came true"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def meanwhile(call, threads=2):
    """Repeats `call` until the block ends. Gives a growing list of its results."""
    results, done = [], threading.Event()

    def repeat():
        while not done.wait(0.002):
            results.append(call())

    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(repeat) for _ in range(threads)]
        try:
            eventually(lambda: results or any(future.done() for future in futures))
            yield results
        finally:
            done.set()
            for future in futures:
                future.result()
