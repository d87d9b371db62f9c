"""Run the benchmarks of a directory, each in a separate process."""

import os
import subprocess
import sys
from pathlib import Path

from fire.utils.errors import format_suggestion
from fire.utils.runtime import THREAD_VARIABLES


def run_benchmarks(package: str, directory: Path) -> None:
    """Run the modules of `package` named in `sys.argv`; by default, all that define `main`."""
    names = [file.stem for file in sorted(directory.glob("[!_]*.py")) if "\ndef main(" in file.read_text()]
    failed_names = []
    for name in sys.argv[1:] or names:
        if name not in names:
            sys.exit(f"Unknown benchmark {name!r}. {format_suggestion(name, names)}")
        print(f"\n== {name}", flush=True)
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
        command = [sys.executable, "-m", f"{package}.{name}"]
        if subprocess.run(command, env=environment, check=False).returncode:
            failed_names.append(name)
    if failed_names:
        sys.exit(f"Failed benchmarks: {', '.join(failed_names)}")
