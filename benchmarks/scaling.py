"""Features on one core and on two, after adding ten images, and on 100,000 images."""

import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.measure import get_data_directory, print_result
from benchmarks.workspace import Workspace


def write_crops(directory: Path, indices: range, side: int) -> None:
    """Write a distinct crop of a real image to `directory` for each of `indices`."""
    paths = sorted((get_data_directory() / "flames").glob("*/*.jpg"))
    for offset, file in enumerate(paths):
        with Image.open(file) as image:
            image.thumbnail((side, side))
            (directory / file.parent.name).mkdir(parents=True, exist_ok=True)
            for index in indices[offset :: len(paths)]:
                left, top = divmod(index // len(paths), 9)
                crop = image.crop((left, top, image.width, image.height))
                crop.save(directory / file.parent.name / f"{index}.jpg", quality=90)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        workspace = Workspace(directory, {"data.root": name, "flames.methods": ["full"]})

        def measure_stage(step: str, cache_name: str, **variables: str) -> tuple[float, int]:
            workspace.environment |= {
                "FLAMELAB_CACHE": f"{name}/{cache_name}",
                "LOKY_MAX_CPU_COUNT": "2",
            } | variables
            method = ["full"] if step == "tune" else []
            seconds, megabytes = workspace.measure_command("python", "-m", "flows", f"flames-{step}", *method)
            return seconds, round(megabytes)

        if "large" not in sys.argv:
            write_crops(directory / "flames", range(10_000), 400)
            serial, _ = measure_stage("features", "serial", LOKY_MAX_CPU_COUNT="1")
            parallel, _ = measure_stage("features", "parallel")
            print_result(
                "features of 10,000 images", one_core=serial, two_cores=parallel, speedup=serial / parallel
            )
            write_crops(directory / "flames", range(10_000, 10_010), 400)
            seconds, _ = measure_stage("features", "parallel")
            print_result("the same, with 10 more", seconds=seconds, speedup=parallel / seconds)
            shutil.rmtree(directory / "flames")
        if "cores" not in sys.argv:
            write_crops(directory / "flames", range(100_000), 160)
            for step in ("features", "tune", "evaluate"):
                seconds, megabytes = measure_stage(step, "large")
                print_result(f"flames-{step}, 100,000 images", seconds=seconds, megabytes=megabytes)


if __name__ == "__main__":
    main()
