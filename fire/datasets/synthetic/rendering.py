"""Seeded rendering of flames and negative-class subjects, for images and video.

A canvas is an RGB float32 array of shape (height, width, 3), with white at 1. Each `create_*` function
samples the parameters of a subject once and returns a `Renderer`.

Examples
--------
>>> rng = np.random.default_rng(0)
>>> canvas, render_frame = render_background(rng, 60, 80), create_flame(rng, 60, 80)
>>> mask = render_frame(canvas, 0.5)
>>> simulate_camera(canvas, rng).shape, mask.shape
((60, 80, 3), (60, 80))
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

Renderer = Callable[[np.ndarray, float], np.ndarray]
"""Draws a subject on a canvas in place, at a timestamp in seconds, and returns the subject's boolean mask."""
RendererFactory = Callable[[Generator, int, int], Renderer]

_FLAME_COLORS = np.array([(0.55, 0.08, 0.02), (0.95, 0.35, 0.04), (1, 0.65, 0.1), (1, 0.9, 0.4), (1, 1, 0.9)])
_LAMP_COLORS = np.array([(1, 0.55, 0.12), (1, 0.75, 0.35), (1, 0.3, 0.1), (1, 0.9, 0.65)])


def generate_noise(rng: Generator, height: int, width: int, scale: float, octaves: int = 3) -> np.ndarray:
    """Generate fractal noise with a mean of 0 and a standard deviation near 1.

    Parameters
    ----------
    rng : Generator
    height, width : int
    scale : float
        Cell size of the coarsest octave, in pixels.
    octaves : int, default=3

    Returns
    -------
    ndarray of float32, shape (height, width)
    """
    noise = np.zeros((height, width), np.float32)
    for octave in range(octaves):
        cell_size = max(scale / 2**octave, 1)
        grid = rng.standard_normal((int(height / cell_size) + 2, int(width / cell_size) + 2), np.float32)
        noise += 0.6**octave * cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
    return noise


def render_background(rng: Generator, height: int, width: int, brightness: float | None = None) -> np.ndarray:
    """Render a forest, a street or a room on a new canvas.

    Parameters
    ----------
    rng : Generator
    height, width : int
    brightness : float, optional
        From 0.1 (night) to 1 (day); random by default.

    Returns
    -------
    ndarray of float32, shape (height, width, 3)
    """
    scene_type = rng.integers(3)
    is_forest, is_room = scene_type == 0, scene_type == 2
    sky_color = (0.75, 0.7, 0.62) if is_room else (0.5, 0.65, 0.85)
    ground_color = ((0.2, 0.35, 0.14), (0.36, 0.36, 0.38), (0.42, 0.3, 0.2))[scene_type]
    canvas = np.full((height, width, 3), sky_color + rng.normal(0, 0.05, 3), np.float32)
    horizon = rng.uniform(0.3, 0.7) + is_forest * 0.06 * generate_noise(rng, 1, width, width / 6)
    blend_color(canvas, np.arange(height)[:, None] > horizon * height, ground_color + rng.normal(0, 0.03, 3))
    for _ in range(rng.integers(4, 12)):
        left, top = rng.uniform((0, 0.15), (1, 0.8)) * (width, height)
        dx, dy = rng.uniform((0.01, 0.1), (0.03 if is_forest else 0.25, 0.5)) * (width, height)
        color = rng.uniform(0.1, 0.7) + rng.normal(0, 0.05, 3)
        canvas[int(top) : int(top + dy), int(left) : int(left + dx)] = color
    canvas *= 1 + (0.2 if is_forest else 0.06) * generate_noise(rng, height, width, width / 12, 4)[..., None]
    canvas *= rng.uniform(0.1, 1) if brightness is None else brightness
    return canvas


def create_flame(
    rng: Generator, height: int, width: int, size: float | None = None, origin: ArrayLike | None = None
) -> Renderer:
    """Create a turbulent flame.

    Parameters
    ----------
    rng : Generator
    height, width : int
        Canvas size in pixels.
    size : float, optional
        Flame height as a fraction of `height`; random by default.
    origin : array-like of shape (2,), optional
        x and y of the base of the flame, as fractions of the canvas size; random by default.

    Returns
    -------
    Renderer
    """
    size = rng.uniform(0.15, 0.65) if size is None else size
    origin = (rng.uniform(0.2, 0.8), rng.uniform(min(size, 0.9), 0.95)) if origin is None else origin
    x, y = _build_grid(height, width, origin, size)
    elevation, radius, slant = -y, rng.uniform(0.25, 0.6), rng.normal(0, 0.15)
    turbulence, displacement = generate_noise(rng, 256, 128, 12, 3), generate_noise(rng, 256, 128, 24, 2)
    gain, speed, frequency = rng.uniform(0.6, 1.3), rng.uniform(1.5, 2.5), rng.uniform(3, 8)

    def render_frame(canvas: np.ndarray, timestamp: float) -> np.ndarray:
        texture_y = (elevation - speed * timestamp) * 45
        warped_x = x - slant * elevation - 0.1 * elevation * _sample_texture(displacement, x * 60, texture_y)
        tip_height = 1 + 0.12 * np.sin(2 * np.pi * frequency * timestamp)
        envelope = 1 - (warped_x / radius) ** 2 - np.maximum(elevation / tip_height, -8 * elevation)
        noise = _sample_texture(turbulence, warped_x * 90, texture_y * 1.3)
        intensity = envelope + (0.14 + 0.2 * elevation.clip(0, 1)) * noise
        _add_glow(canvas, x, y + 0.3, 0.7, (0.3, 0.11, 0.02))
        blend_color(canvas, intensity * 7, _apply_colormap(intensity * gain, _FLAME_COLORS))
        return intensity > 0.07

    return render_frame


def create_candle(rng: Generator, height: int, width: int) -> Renderer:
    """Create a candle with a smooth, slowly oscillating flame.

    Parameters
    ----------
    rng : Generator
    height, width : int
        Canvas size in pixels.

    Returns
    -------
    Renderer
    """
    x, y = _build_grid(height, width, rng.uniform((0.2, 0.45), (0.8, 0.75)), rng.uniform(0.1, 0.35))
    wax_color = rng.uniform((0.7, 0.2, 0.1), (0.95, 0.8, 0.5)) / (1 + 0.5 * y.clip(0)[..., None])
    radius, frequency = rng.uniform(0.2, 0.5), rng.uniform(0.5, 2)

    def render_frame(canvas: np.ndarray, timestamp: float) -> np.ndarray:
        warped_x = x - 0.08 * y**2 * np.sin(2 * np.pi * frequency * (timestamp + 1))
        intensity = 1 - (warped_x / (0.2 + 0.13 * y.clip(-1, 0))) ** 2 - (2 * y + 1) ** 2
        _add_glow(canvas, x, y + 0.5, 0.9, (0.4, 0.18, 0.04))
        blend_color(canvas, (np.abs(x) < radius) & (y > 0.05) & (y < 2.5), wax_color)
        blend_color(canvas, intensity * 5, _apply_colormap(intensity * 1.5, _FLAME_COLORS))
        return intensity > 0.1

    return render_frame


def create_lamp(rng: Generator, height: int, width: int) -> Renderer:
    """Create one to four warm lights with halos, which may move horizontally like headlights.

    Parameters
    ----------
    rng : Generator
    height, width : int
        Canvas size in pixels.

    Returns
    -------
    Renderer
    """
    size, color = rng.uniform(0.03, 0.13), rng.choice(_LAMP_COLORS)
    grids = [_build_grid(height, width, rng.uniform(0.1, 0.9, 2), size) for _ in range(rng.integers(1, 5))]
    velocity, aspect_ratio = rng.choice([0, 1]) * rng.normal(0, 1), rng.uniform(0.7, 1.4)

    def render_frame(canvas: np.ndarray, timestamp: float) -> np.ndarray:
        mask = np.zeros((height, width), bool)
        for x, y in grids:
            intensity = 1 - np.hypot(x - velocity * timestamp, y * aspect_ratio)
            _add_glow(canvas, x - velocity * timestamp, y, 1.8, 0.8 * color)
            blend_color(canvas, intensity * 6, _apply_colormap(intensity * 2, [color, (1, 1, 0.92)]))
            mask |= intensity > 0
        return mask

    return render_frame


def create_sunset(rng: Generator, height: int, width: int) -> Renderer:
    """Create a sky with a low sun and slowly moving clouds.

    Parameters
    ----------
    rng : Generator
    height, width : int
        Canvas size in pixels.

    Returns
    -------
    Renderer
    """
    horizon = rng.uniform(0.5, 0.8)
    x, y = _build_grid(height, width, (rng.uniform(0.2, 0.8), horizon - rng.uniform(0.02, 0.2)), 1)
    is_sky = np.arange(height)[:, None] < (horizon + 0.02 * generate_noise(rng, 1, width, width / 5)) * height
    clouds = generate_noise(rng, 128, 128, 16, 4)
    cloud_gain, sun_radius = rng.uniform(0.02, 0.15), rng.uniform(0.03, 0.08)
    colors = np.vstack([rng.uniform((0.2, 0.15, 0.1), (0.5, 0.3, 0.5)), _FLAME_COLORS[1:]])

    def render_frame(canvas: np.ndarray, timestamp: float) -> np.ndarray:
        noise = _sample_texture(clouds, x * 40 + timestamp, y * 170)
        intensity = 0.8 * np.exp(-np.hypot(x, 1.6 * y) * 2) + cloud_gain * noise
        canvas *= 0.4
        blend_color(canvas, is_sky, _apply_colormap(intensity + (np.hypot(x, y) < sun_radius), colors))
        return is_sky

    return render_frame


def create_red_object(rng: Generator, height: int, width: int) -> Renderer:
    """Create a textured red or orange object, such as cloth or leaves, that moves slowly sideways.

    Parameters
    ----------
    rng : Generator
    height, width : int
        Canvas size in pixels.

    Returns
    -------
    Renderer
    """
    x, y = _build_grid(height, width, rng.uniform(0.25, 0.75, 2), rng.uniform(0.1, 0.3))
    texture, roughness = generate_noise(rng, 128, 128, 12), rng.uniform(0, 0.3)
    color, velocity = rng.uniform((0.7, 0.05, 0.02), (1, 0.55, 0.15)), rng.normal(0, 0.4)

    def render_frame(canvas: np.ndarray, timestamp: float) -> np.ndarray:
        shifted_x = x - velocity * timestamp
        noise = _sample_texture(texture, shifted_x * 30 + 64, y * 20 + 64)
        mask = shifted_x**4 + y**4 + 3 * roughness * noise < 1
        blend_color(canvas, mask, color * (0.9 + (0.05 + roughness / 2) * noise[..., None]))
        return mask

    return render_frame


NEGATIVE_SUBJECTS = (create_candle, create_lamp, create_sunset, create_red_object)


def select_subject(index: int) -> tuple[str, RendererFactory]:
    """Select the class and subject of a file: flames alternate with each of `NEGATIVE_SUBJECTS` in turn.

    Parameters
    ----------
    index : int
        Index of the file in its dataset.

    Returns
    -------
    label : {"fire", "interference"}
    create_subject : callable
    """
    negative_subject = NEGATIVE_SUBJECTS[index // 2 % len(NEGATIVE_SUBJECTS)]
    return ("interference", negative_subject) if index % 2 else ("fire", create_flame)


def blend_color(canvas: np.ndarray, alpha: np.ndarray, color: np.ndarray) -> None:
    """Alpha-blend `color` onto `canvas` in place.

    Parameters
    ----------
    canvas : ndarray of shape (height, width, 3)
    alpha : ndarray of shape (height, width)
        Opacity, which is clipped to [0, 1].
    color : ndarray of shape (3,) or (height, width, 3)
    """
    canvas += alpha.astype(np.float32).clip(0, 1)[..., None] * (color.astype(np.float32) - canvas)


def simulate_camera(canvas: np.ndarray, rng: Generator, noise_std: float = 0.01) -> np.ndarray:
    """Apply lens blur, sensor noise and 8-bit quantization to `canvas`.

    Parameters
    ----------
    canvas : ndarray of shape (height, width, 3)
    rng : Generator
    noise_std : float, default=0.01
        Standard deviation of the luminance noise, with white at 1.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
    """
    noise = noise_std * rng.standard_normal((*canvas.shape[:2], 1), np.float32)
    return ((cv2.GaussianBlur(canvas, (3, 3), 0.6) + noise).clip(0, 1) * 255 + 0.5).astype(np.uint8)


def _build_grid(height: int, width: int, origin: ArrayLike, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Compute x (1, width) and y (height, 1) relative to `origin`, in units of `size * height` pixels."""
    origin_x, origin_y = np.multiply(origin, (width, height))
    x, y = (np.arange(width) - origin_x) / (size * height), (np.arange(height) - origin_y) / (size * height)
    return x.astype(np.float32)[None], y.astype(np.float32)[:, None]


def _sample_texture(texture: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Sample `texture` at (`x`, `y`) with mirrored tiling."""
    coordinates = np.broadcast_arrays((x + 40) % (2 * texture.shape[1]), y % (2 * texture.shape[0]))
    map_x, map_y = (values.astype(np.float32) for values in coordinates)
    return cv2.remap(texture, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)


def _apply_colormap(intensity: np.ndarray, colors: ArrayLike) -> np.ndarray:
    channels = np.transpose(colors)
    table = [np.interp(np.linspace(0, 1, 256), np.linspace(0, 1, len(values)), values) for values in channels]
    return np.stack(table, 1).astype(np.float32).take((intensity.clip(0, 1) * 255).astype(np.uint8), axis=0)


def _add_glow(canvas: np.ndarray, x: np.ndarray, y: np.ndarray, radius: float, color: ArrayLike) -> None:
    canvas += (1 + (x**2 + y**2) / radius**2)[..., None] ** -2 * np.asarray(color, np.float32)
