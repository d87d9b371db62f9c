"""The `flamelab` command as a whole process: startup, one image, and a directory of real images."""

import tempfile

from PIL import Image

from benchmarks.measure import FLAMELAB, get_data_directory, measure_command, print_result


def time_flamelab(*arguments: object, repeats: int = 4) -> float:
    return min(measure_command([FLAMELAB, *arguments])[0] for _ in range(repeats))


def main() -> None:
    dataset_directory = get_data_directory() / "flames"
    paths = sorted(dataset_directory.glob("*/*.jpg"))
    print_result("flamelab --help", seconds=time_flamelab("--help"))
    print_result("detect, one fire image", seconds=time_flamelab("detect", paths[0]))
    with tempfile.TemporaryDirectory() as directory, Image.open(paths[0]) as image:
        image.resize((6000, 4000)).save(f"{directory}/large.jpg", quality=90)
        print_result(
            "detect, one 24-megapixel JPEG", seconds=time_flamelab("detect", f"{directory}/large.jpg")
        )
    for options in ((), ("--boxes",)):
        rate = len(paths) / time_flamelab("detect", dataset_directory, *options, repeats=2)
        print_result(f"detect, {len(paths)} images {' '.join(options)}", images_per_second=rate)


if __name__ == "__main__":
    main()
