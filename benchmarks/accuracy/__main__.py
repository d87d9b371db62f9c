from pathlib import Path

from benchmarks.running import run_all

run_all("benchmarks.accuracy", Path(__file__).parent)
