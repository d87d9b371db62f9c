from pathlib import Path

from benchmarks.runner import run_benchmarks

run_benchmarks("benchmarks", Path(__file__).parent)
