"""Timing, peak memory and result output for all benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

FLAMELAB = Path(sys.executable).with_name("flamelab")


def get_data_directory() -> Path:
    """Return the parent directory of the real datasets."""
    return Path(os.environ.get("FLAMELAB_DATA", "data/public")).resolve()


def measure_cpu_time(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the minimum CPU seconds of `repeats` calls of `function`, after one warm-up call."""
    function()
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def measure_command(command: Sequence[object], **options: Any) -> tuple[float, float]:
    """Run `command`; return its wall-clock seconds and the peak megabytes of its largest process."""
    start = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, **options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def print_result(title: str, **metrics: object) -> None:
    """Print `metrics` on one line, after `title`."""
    fields = (
        f"{name}={f'{value:.4g}' if isinstance(value, float) else value}" for name, value in metrics.items()
    )
    print(f"{title:<58}", *fields, flush=True)
