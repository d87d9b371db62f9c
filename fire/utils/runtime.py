"""Process-wide setup and teardown of a command or stage."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from fire.utils.errors import InputError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
GC_THRESHOLD = 50_000


@contextmanager
def handle_cli_errors() -> Iterator[None]:
    """Convert user errors to one message and a nonzero exit code. Enter it before NumPy is imported."""
    # Files and candidates run in parallel, so BLAS and OpenCV threads would oversubscribe the cores.
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, "1")
    # Imports create a million long-lived objects, which the garbage collector would scan repeatedly.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are removed
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may be outside the locale's encoding
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    try:
        with capture_logs(handler):
            yield
        sys.stdout.flush()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted. No file was left half-written.", file=sys.stderr)
        sys.exit(130)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails again
        prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(141 if isinstance(error, BrokenPipeError) else f"Error: {prefix}{error.strerror or error}.")


@cache
def raise_mmap_threshold() -> None:
    """Free a large block, so that glibc reuses heap memory (see M_MMAP_THRESHOLD in `man mallopt`).

    Otherwise page faults take a fifth of the feature extraction time.
    """
    bytes(30 << 20)


@contextmanager
def capture_logs(handler: logging.Handler) -> Iterator[None]:
    """Send the records of flamelab's loggers to `handler` instead of to the root logger."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("fire", "flows")):
            stack.callback(setattr, logger, "propagate", logger.propagate)
            stack.callback(logger.setLevel, logger.level)
            stack.callback(logger.removeHandler, handler)
            logger.propagate = False
            logger.setLevel(logging.DEBUG)
            logger.addHandler(handler)
        yield


def compile_cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """Apply the numba decorator `compiler` to `function`, with a disk cache if any location is writable."""
    try:
        return compiler(cache=True, **options)(function)
    except RuntimeError:  # the package and the home directory are both read-only
        return compiler(**options)(function)
