"""`watch` on 720p video on one core, against decoding alone; and its memory on one hour of video."""

import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import cv2

from benchmarks.measure import get_data_directory, measure_command, measure_cpu_time, print_result
from fire.detection.video import watch
from fire.io.video import read_frames
from fire.io.video_writer import write_video

CLIPS = ("fire/truck", "fire/house_fire_engine", "interference/headlights_dusk", "interference/car_park")
FRAME_RATE, FRAMES_PER_CLIP = 30, 90
WATCH_SCRIPT = "import sys; from fire.detection.video import watch; assert watch(sys.argv[1]).row()['label']"


def generate_frames(size: tuple[int, int], count: int, step: int = 1):
    for name in CLIPS:
        for frame in list(read_frames(get_data_directory() / f"clips/{name}.mp4"))[: count * step : step]:
            yield cv2.resize(frame.to_rgb(), size, interpolation=cv2.INTER_CUBIC)


def write_720p(path: Path, megabits: int) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"preset": "veryfast", "b": f"{megabits}M"})
        stream.cctx.width, stream.cctx.height, stream.cctx.thread_count = 1280, 720, 1
        for pixels in generate_frames((1280, 720), FRAMES_PER_CLIP):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def write_looped_video(source: Path, path: Path, minutes: float) -> None:
    """Repeat the packets of `source` for `minutes`, without re-encoding."""
    with av.open(source) as reader, av.open(path, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in reader.demux() if packet.size]
        for packet_index in range(round(minutes * 600)):
            content, is_keyframe = packets[packet_index % len(packets)]
            packet = av.Packet(content)
            packet.stream, packet.is_keyframe, packet.time_base = stream, is_keyframe, Fraction(1, 10)
            packet.pts = packet.dts = packet_index
            writer.mux(packet)


def benchmark_speed(directory: Path, megabits: int) -> None:
    write_720p(path := directory / "720p.mp4", megabits)
    decode_seconds = measure_cpu_time(lambda: sum(1 for _ in read_frames(path)))
    watch_seconds = measure_cpu_time(lambda: watch(path).row())
    duration = len(CLIPS) * FRAMES_PER_CLIP / FRAME_RATE
    print_result(
        f"720p at {FRAME_RATE} fps, {megabits} Mbit/s",
        decode_ms_per_second=1e3 * decode_seconds / duration,
        watch_over_decode=watch_seconds / decode_seconds,
        real_time_factor=duration / watch_seconds,
    )


def benchmark_memory(directory: Path) -> None:
    write_video(directory / "short.mp4", generate_frames((320, 180), 50, step=3), 10)
    for minutes in (1, 60):
        write_looped_video(directory / "short.mp4", directory / "long.mkv", minutes)
        _, megabytes = measure_command([sys.executable, "-c", WATCH_SCRIPT, directory / "long.mkv"])
        print_result(f"{minutes} min at 320x180, 10 fps", peak_mb=megabytes)


def main() -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_memory(Path(directory))
        for megabits in (1, 3):
            benchmark_speed(Path(directory), megabits)


if __name__ == "__main__":
    main()
