"""Wall-clock time and the total peak memory of a process tree."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def measure_process_tree(function: Callable[[], object]) -> tuple[float, float]:
    """Call `function`; return its wall-clock seconds and the peak total megabytes of all child processes."""
    peak, stop_event = 0, threading.Event()

    def sample_memory() -> None:
        nonlocal peak
        while not stop_event.wait(0.1):
            with suppress(psutil.Error):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(True)))

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    start = time.perf_counter()
    try:
        function()
        return time.perf_counter() - start, peak / 2**20
    finally:
        stop_event.set()
        sampler.join()
