"""Loaded into every stage that a test starts: records the loaded modules, and pauses the stage on request."""

import atexit
import json
import os
import sys
import time
from pathlib import Path

DIRECTORY = Path(os.environ.get("PROBE_DIRECTORY", ""))
STAGE = os.environ.get("DVC_STAGE")


def pause_before_first_output(event, arguments):
    if event == "os.rename" and "artifacts" in str(arguments[1]) and (DIRECTORY / f"{STAGE}.pause").exists():
        (DIRECTORY / f"{STAGE}.pid").write_text(str(os.getpid()))
        while (DIRECTORY / f"{STAGE}.pause").exists():
            time.sleep(0.02)


def record_modules():
    (DIRECTORY / f"{STAGE}.json").write_text(json.dumps(sorted(sys.modules)))


if STAGE and "/" not in STAGE and sys.orig_argv[1:3] == ["-m", "flows"]:
    sys.addaudithook(pause_before_first_output)
    atexit.register(record_modules)
