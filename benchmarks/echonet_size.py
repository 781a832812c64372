"""Indexing, caching and training memory on a generated data set of EchoNet-Dynamic's size.

Usage: python benchmarks/echonet_size.py SCRATCH_DIR. It needs about 2 GB there.
"""

import os
import sys
import time
from pathlib import Path

import av
import numpy as np

import osabench
from osabench.config import load_protocol
from osabench.data.dataset import open_dataset
from osabench.data.playback import generate_reflected_indices
from osabench.data.readers.echonet import list_cases
from osabench.data.readers.phantom import simulate_clip

SPLITS = {"TRAIN": 7465, "VAL": 1288, "TEST": 1277}
LENGTHS = range(100, 260, 8)
"""The real videos average about 175 frames."""


def write_video(path: Path, length: int) -> None:
    frames = simulate_clip(0, str(length), "4CH", 112).frames
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mjpeg", 50)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 112, 112, "yuvj420p"
        encoder.bit_rate = 1_700_000
        for index in generate_reflected_indices(len(frames), length):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frames[index], "gray")))
        container.mux(stream.encode())


def write_dataset(root: Path, divisor: int) -> None:
    """Videos are hard links to a few files. Each is still read, hashed and decoded by itself."""
    (root / "Videos").mkdir(parents=True)
    for length in LENGTHS:
        write_video(root / f"{length}.avi", length)
    rng = np.random.default_rng(0)
    file_rows, tracing_rows = ["FileName,Split"], ["FileName,X1,Y1,X2,Y2,Frame"]
    for split, count in SPLITS.items():
        for _ in range(count // divisor):
            name, ed = f"0X{len(file_rows):X}", rng.integers(80)
            (root / "Videos" / f"{name}.avi").hardlink_to(root / f"{rng.choice(LENGTHS)}.avi")
            file_rows.append(f"{name},{split}")
            for frame, radius in ((ed, 16), (ed + 17, 11)):
                tracing_rows.append(f"{name}.avi,56,20,56,80,{frame}")
                for y in np.linspace(21, 79, 20):
                    half = radius * np.sqrt((y - 20) / 60) + rng.normal(0, 0.2)
                    tracing_rows.append(
                        f"{name}.avi,{56 - half:.8f},{y:.8f},{56 + half:.8f},{y:.8f},{frame}"
                    )
    (root / "FileList.csv").write_text("\n".join(file_rows))
    (root / "VolumeTracings.csv").write_text("\n".join(tracing_rows))


def main(scratch_directory: Path) -> None:
    os.environ["OSABENCH_CACHE"] = str(scratch_directory / "cache")
    settings = load_protocol("echonet").data
    for divisor in (1, 10):
        write_dataset(root := scratch_directory / f"echonet-{divisor}", divisor)
        start_time = time.perf_counter()
        count = len(list(list_cases(settings, root)))
        print(f"{count:,} videos: indexed in {time.perf_counter() - start_time:.1f} s")
        for state in ("cold", "warm"):
            start_time = time.perf_counter()
            open_dataset(settings, root, ["train", "val", "test"])
            print(
                f"  {state} cache: {count / (time.perf_counter() - start_time):.0f} videos a second"
            )
        # A small trunk, whose own memory would not hide the data's.
        overrides = {"network.backbone": "test_resnet", "network.pretrained": False}
        overrides |= {"stress.shadow_rate": 0, "stress.long_clips": 0}
        comparison = osabench.run(
            "framewise",
            "echonet",
            data=root,
            split="val",
            budget=60,
            overrides=overrides,
            out=scratch_directory / "runs",
        )
        print(f"  peak RAM in training: {comparison.memory['train_peak_mb'][0]:,.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
