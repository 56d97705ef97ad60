"""Time and peak memory of one piece of work."""

import gc
import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

Work = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(prepare: Callable[[], Work]) -> Cost:
    """The best of 3 to 5 runs (1, past 20 s), each prepared afresh, and the peak memory.

    A new process keeps one case's memory and caches from another's.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(_best(prepare)))
    process.start()
    sender.close()
    cost = receiver.recv()
    process.join()
    return cost


def _best(prepare: Callable[[], Work]) -> Cost:
    times, began = [], time.perf_counter()
    while len(times) < 5 and (
        time.perf_counter() - began < 2 or (len(times) < 3 and times[0] < 20)
    ):
        work = prepare()
        start = time.perf_counter()
        own = work()
        times.append(own.seconds if isinstance(own, Cost) else time.perf_counter() - start)
        del work, own
        gc.collect()
    peaks = (
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return Cost(min(times), max(peaks) / 1024)


def python(code: str, *arguments: str) -> Work:
    """Run code in a new interpreter."""
    command = [sys.executable, "-c", code, *arguments]
    return lambda: subprocess.run(command, check=True, capture_output=True)
