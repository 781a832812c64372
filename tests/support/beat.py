"""One asymmetric clip, 24 x 64 x 80, with ED at frame 4 (582 pixels) and ES at frame 14 (289)."""

import numpy as np

_ROWS, _COLUMNS = np.ogrid[:64, :80]
_FILLING = (1 + np.cos(2 * np.pi * (np.arange(24) - 4) / 20))[:, None, None] / 2
_RADIUS = np.hypot((_ROWS - 24.32) / 16.64, (_COLUMNS - 46.4) / 11.2) / (0.7 + 0.3 * _FILLING)
MASKS = (_RADIUS <= 1).astype(np.uint8)
FRAMES = np.select([_RADIUS <= 1, _RADIUS <= 1.35], [200, 60], 20).astype(np.uint8)
"""The ventricle is the brightest part but for a marker, which no flip or rotation preserves."""
FRAMES[:, 2:8, 2:14] = 90


def compute_mae(frames, expected=FRAMES):
    assert frames.shape == expected.shape
    return np.abs(frames.astype(int) - expected).mean()
