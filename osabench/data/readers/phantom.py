"""The phantom: apical echo clips of one heartbeat, simulated from a seed.

All arithmetic is float64, so that the rounded grey levels are identical on every machine.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from osabench.core.case import Case
from osabench.core.clip import Clip, Split
from osabench.core.protocol import DataSettings
from osabench.data.readers.heart import END_SYSTOLE, Field, Heart
from osabench.utils.errors import InputError
from osabench.utils.hashing import create_rng

IMAGE_SIZE = 128
FRAME_COUNT = 12
BEAM_COUNT = 160
DYNAMIC_RANGE_DB = 46
# Echo amplitude of blood relative to muscle, by image quality.
CLUTTER = {"Good": 0.04, "Medium": 0.07, "Poor": 0.11}


def list_cases(settings: DataSettings, data_path: Path | None) -> Iterator[Case]:
    if data_path:
        raise InputError(
            "The phantom takes no --data. Also set --protocol, such as camus, "
            "or manifest for custom data."
        )
    if settings.structures != ("LV",):
        raise InputError("The phantom labels one structure: set data.structures to [LV].")
    phantom = settings.phantom
    counts: dict[Split, int] = {"train": phantom.train, "val": phantom.val, "test": phantom.test}
    patients = [(f"{split}{n:04d}", split) for split in counts for n in range(counts[split])]
    for patient, split in patients:
        for view in ("2CH", "4CH"):
            decode = partial(simulate_clip, phantom.seed, patient, view)
            yield Case(f"{patient}_{view}", patient, split, decode, metadata=phantom.seed)


def create_heart(seed: int, patient: str) -> Heart:
    return Heart.sample(create_rng("phantom", seed, patient))


def simulate_clip(seed: int, patient: str, view: str, size: int = IMAGE_SIZE) -> Clip:
    """Simulate one cardiac cycle from ED: FRAME_COUNT labelled frames of `size` x `size`."""
    heart, rng = create_heart(seed, patient), create_rng("phantom", seed, patient, view)
    apex = np.array([rng.uniform(14, 38), rng.uniform(-7, 7)])
    depth = apex[0] + heart.length + rng.uniform(20, 85)
    tilt, bend = np.radians(rng.uniform(-19, 19)), rng.uniform(-4, 8)
    half_angle = np.radians(rng.uniform(37, 44))
    quality = str(rng.choice(list(CLUTTER), p=[0.45, 0.4, 0.15]))

    spacing = np.array([depth, 2 * depth * np.sin(half_angle)]) / size
    rows, columns = np.indices((size, size)) + 0.5
    axial_mm, lateral_mm = rows * spacing[0], (columns - size / 2) * spacing[1]
    radius, angle = np.hypot(axial_mm, lateral_mm), np.arctan2(lateral_mm, axial_mm)
    sector = (radius < depth) & (np.abs(angle) < half_angle)
    beam_grid = np.stack([radius / depth * size, (angle / half_angle + 1) / 2 * BEAM_COUNT])

    def compute_bend(y: Field) -> Field:
        # A lateral offset per disk bends the ventricle and preserves its volume.
        return bend * (1 - (2 * np.clip(y / heart.length, 0, 1.3) - 1) ** 2)

    def to_pixels(x: Field, y: Field) -> Field:
        x = x + compute_bend(y)
        row = (apex[0] + y * np.cos(tilt) - x * np.sin(tilt)) / spacing[0]
        column = (apex[1] + y * np.sin(tilt) + x * np.cos(tilt)) / spacing[1] + size / 2
        return np.stack([row, column]) - 0.5

    def sample_noise(radial: float, lateral: float) -> Field:
        """Return unit-variance noise, blurred with sigmas `radial` and `lateral` in beam space."""
        noise = rng.standard_normal((size, BEAM_COUNT))
        noise = gaussian_filter(noise, (radial, lateral), truncate=2.5)
        return _interpolate(noise / noise.std(), beam_grid)

    def sample_speckle() -> Field:
        return np.hypot(sample_noise(0.45, 1.4), sample_noise(0.45, 1.4)) / 1.25 + 0.25

    y = (axial_mm - apex[0]) * np.cos(tilt) + (lateral_mm - apex[1]) * np.sin(tilt)
    x = (lateral_mm - apex[1]) * np.cos(tilt) - (axial_mm - apex[0]) * np.sin(tilt)
    x -= compute_bend(y)
    layers = np.exp(0.35 * sample_noise(1.1, 5) + 0.4 * sample_noise(6, 9))
    tissue = heart.render_tissue(view, x, y, rng) * layers * sample_speckle()
    clutter = CLUTTER[quality] * np.exp(0.3 * sample_noise(10, 25))
    flow = [clutter * sample_speckle() for _ in range(2)]
    chest_wall = 0.9 * np.exp(-radius / 8) * np.exp(0.8 * sample_noise(0.6, 30))
    attenuation = np.exp(-radius / rng.uniform(110, 400)) * np.cos(1.1 * angle)
    gain = rng.uniform(0.4, 0.9) * attenuation * sector

    frames, masks = [], {}
    for index in range(FRAME_COUNT):
        phase = index / FRAME_COUNT
        ed_points = heart.map_to_ed(view, x, y, phase)
        blood = np.roll(flow[index % 2], index // 2 - FRAME_COUNT // 4, axis=0)
        amplitude = _interpolate(tissue, to_pixels(*ed_points)) + blood + chest_wall
        amplitude += 5 * heart.render_valve(view, *ed_points, phase) * (blood + 0.08)
        decibels = 20 * np.log10(np.maximum(amplitude * gain, 1e-6))
        grey = np.clip(1 + decibels / DYNAMIC_RANGE_DB, 0, 1) ** 1.5
        frames.append((255 * grey).round().astype(np.uint8))
        masks[index] = heart.compute_cavity_mask(view, *ed_points).astype(np.uint8)
    return Clip(
        id=f"{patient}_{view}",
        patient=patient,
        frames=np.stack(frames),
        masks=masks,
        view=view,
        ed=0,
        es=round(END_SYSTOLE * FRAME_COUNT),
        spacing=(round(float(spacing[0]), 6), round(float(spacing[1]), 6)),
        quality=quality,
    )


def _interpolate(image: Field, coordinates: Field) -> Field:
    return map_coordinates(image, coordinates, order=1, mode="nearest")
