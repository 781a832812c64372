import av
import numpy as np
import pytest

from osabench.media.video_writer import ColouredPixels, open_video_writer


@pytest.mark.parametrize("shape", [(64, 96), (66, 98), (63, 97)])
def test_ffmpeg_decodes_the_grey_levels_and_the_colour(tmp_path, shape):
    grey = np.broadcast_to(np.linspace(0, 255, shape[1]).astype(np.uint8), shape)
    rows, columns = np.mgrid[16:32, 32:48].reshape(2, -1)
    pixels = ColouredPixels(rows, columns, np.tile([255, 159, 28], (len(rows), 1)))
    with open_video_writer(tmp_path / "a.mp4", 25) as write_frame:
        write_frame(grey, pixels=pixels)
    with av.open(tmp_path / "a.mp4") as container:
        [rgb] = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
    assert rgb.shape[:2] == tuple(side + side % 2 for side in shape)
    np.testing.assert_allclose(rgb[24, 40], [255, 159, 28], atol=4)
    np.testing.assert_allclose(rgb[40, : shape[1]], np.column_stack([grey[0]] * 3), atol=5)
