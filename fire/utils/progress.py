"""Report progress: as a bar on a terminal, and as occasional log records otherwise."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

logger = logging.getLogger(__name__)

BAR_DELAY = 1.0  # seconds; shorter work shows no bar and does not import rich
LOG_INTERVAL = 5.0  # seconds


@contextmanager
def track_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the progress of `total` steps by a step count.

    Log records carry `progress`, a tuple of `description` and the percentage completed.
    """
    start_time = log_time = time.monotonic()
    completed = 0
    update_bar: Callable[[int], None] | None = None

    def log_progress(level: int) -> None:
        extra = {"progress": (description, 100 * completed / total)} if total else None
        logger.log(level, "%s: %d of %d", description, completed, total, extra=extra)

    def advance(step_count: int) -> None:
        nonlocal completed, log_time, update_bar
        completed += step_count
        now = time.monotonic()
        if now - start_time > BAR_DELAY and sys.stderr.isatty():
            update_bar = update_bar or stack.enter_context(_open_bar(description, total))
            update_bar(completed)
        if now - log_time > LOG_INTERVAL:
            log_time = now
            log_progress(logging.DEBUG if update_bar else logging.INFO)

    with ExitStack() as stack:
        yield advance
    log_progress(logging.DEBUG)


@contextmanager
def _open_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task_id = progress.add_task(escape(description), total=total)
        yield lambda completed: progress.update(task_id, completed=completed)
