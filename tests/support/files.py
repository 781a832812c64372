"""Writers of small files and data sets in their official formats."""

from fractions import Fraction

import av
import nibabel
import numpy as np
from PIL import Image
from pydicom.dataset import Dataset
from pydicom.uid import UltrasoundMultiFrameImageStorage

from osabench.config import load_protocol
from osabench.data.dataset import open_dataset


def open_small_dataset(protocol, data_path, overrides=None, splits=("train", "val", "test")):
    settings = load_protocol(protocol, {"data.size": 32} | (overrides or {}))
    return open_dataset(settings.data, data_path, splits)


def create_ramp(frame_count, shape=(24, 32)):
    """Return constant frames. Frame t has grey level 10 t + 5, which encodes its index."""
    return np.stack([np.full(shape, 10 * t + 5, np.uint8) for t in range(frame_count)])


def decode_frame_indices(frames):
    return [round((float(np.mean(frame)) - 5) / 10) for frame in frames]


def create_box(side, shape=(24, 32), label=1):
    mask = np.zeros(shape, np.uint8)
    mask[2 : 2 + side, 4 : 4 + side] = label
    return mask


def write_nifti(path, values, zooms=(0.5, 0.25), unit="mm"):
    """`values` are [..., H, W], and `zooms` are in the file's order: column, row, slice."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(values.T, np.diag([*zooms, 1, 1][:4]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)
    return path


def write_video(path, frames, codec="mjpeg", fps=50, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", options=options) as container:
        stream = container.add_stream(codec, fps)
        container.metadata["title"] = "Echo cardiaque"
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    return path


def write_images(directory, images):
    directory.mkdir(parents=True, exist_ok=True)
    for name, image in images.items():
        Image.fromarray(image).save(directory / name)
    return directory


def write_dicom(path, frames, photometric="MONOCHROME2", bits=8, regions=(), **fields):
    dataset = Dataset()
    dataset.SOPClassUID = UltrasoundMultiFrameImageStorage
    dataset.PatientName, dataset.PatientID = "Secret^Name", "SECRET-ID"
    dataset.set_pixel_data(frames, photometric, bits)
    if regions:
        dataset.SequenceOfUltrasoundRegions = list(regions)
    dataset.update(fields)
    dataset.save_as(path, enforce_file_format=True)
    return path


def create_calibrated_region(row_cm, column_cm, spatial_format=1, right=31):
    dataset = Dataset()
    dataset.RegionSpatialFormat, dataset.RegionDataType = spatial_format, 1
    dataset.PhysicalUnitsXDirection = dataset.PhysicalUnitsYDirection = 3
    dataset.PhysicalDeltaY, dataset.PhysicalDeltaX = row_cm, column_cm
    dataset.RegionLocationMaxX1, dataset.RegionLocationMaxY1 = right, 23
    return dataset


def create_region(box, spatial_format=1):
    """`box` is (left, top, right, bottom), inclusive."""
    dataset = create_calibrated_region(0.05, 0.05, spatial_format)
    dataset.RegionLocationMinX0, dataset.RegionLocationMinY0 = box[:2]
    dataset.RegionLocationMaxX1, dataset.RegionLocationMaxY1 = box[2:]
    return dataset


def write_camus(root, suffix=".nii.gz"):
    """Write patients 1 to 3, one per split, with five frames. 4CH is ordered from ES to ED."""
    (root / "database_split").mkdir(parents=True)
    for number, split in enumerate(["training", "validation", "testing"], 1):
        patient = f"patient{number:04d}"
        (root / f"database_split/subgroup_{split}.txt").write_text(patient + "\n")
        directory = root / "database_nifti" / patient
        for view, (ed, es) in {"2CH": (0, 4), "4CH": (4, 0)}.items():
            parts = {
                "half_sequence": create_ramp(5),
                "half_sequence_gt": np.stack([create_box(9)] * 5),
            }
            parts |= {
                "ED": create_ramp(5)[ed],
                "ES": create_ramp(5)[es],
                "ED_gt": create_box(12),
                "ES_gt": create_box(8),
            }
            parts["ED_gt"][20:, :] = 3
            for part, values in parts.items():
                write_nifti(
                    directory / f"{patient}_{view}_{part}{suffix}", values.astype(np.float32)
                )
            text = f"ED: {ed + 1}\nES: {es + 1}\nNbFrame: 5\nImageQuality: Good\nEF: 54\n"
            (directory / f"Info_{view}.cfg").write_text(text)
    return root


def create_tracing(left, right, top=2, chord_count=20):
    """Return the rows that trace a rectangle: its long axis, then one chord per pixel row."""
    centre = (left + right) / 2
    return [(centre, top, centre, top + chord_count - 1)] + [
        (left, top + n, right, top + n) for n in range(chord_count)
    ]


def write_echonet(root, tracings, splits):
    """Write the rows `tracings[name][frame]`, and a 12-frame video for each name in `splits`."""
    for name in splits:
        write_video(root / "Videos" / f"{name}.avi", create_ramp(12))
    file_rows = [f"{name},55.0,40.0,90.0,24,32,50,12,{split}" for name, split in splits.items()]
    header = "FileName,EF,ESV,EDV,FrameHeight,FrameWidth,FPS,NumberOfFrames,Split"
    (root / "FileList.csv").write_text("\n".join([header, *file_rows]) + "\n")
    tracing_rows = [
        f"{name}.avi,{','.join(f'{value:.1f}' for value in row)},{frame}"
        for name, frames in tracings.items()
        for frame, rows in frames.items()
        for row in rows
    ]
    (root / "VolumeTracings.csv").write_text(
        "\n".join(["FileName,X1,Y1,X2,Y2,Frame", *tracing_rows]) + "\n"
    )
    return root


def write_acdc(root, zooms=(1.5, 1.25, 10), unit="mm", numbers=(1, 2, 3, 4, 5, 101)):
    """Write patients with three slices, ED 4 and ES 2. Those above 100 are test patients."""
    for number in numbers:
        patient = f"patient{number:03d}"
        directory = root / "database" / ("testing" if number > 100 else "training") / patient
        cine = np.stack([create_ramp(3).astype(np.int16) * 7 + 100 * t for t in range(4)])
        write_nifti(directory / f"{patient}_4d.nii.gz", cine, zooms, unit)
        for frame, side in ((4, 10), (2, 5)):
            labels = np.stack([create_box(side, label=3), create_box(side, label=3), create_box(0)])
            labels[0, 20:, :4] = 1
            write_nifti(
                directory / f"{patient}_frame{frame:02d}.nii.gz", cine[frame - 1], zooms, unit
            )
            write_nifti(directory / f"{patient}_frame{frame:02d}_gt.nii.gz", labels, zooms, unit)
        (directory / "Info.cfg").write_text("ED: 4\nES: 2\nGroup: DCM\n")
    return root


TEXT_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "upper case": str.upper,
    "lower case": str.lower,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "spaces": lambda text: text.replace(",", " , ").replace(":", " : ").replace("\n", " \n "),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
}


def rewrite_text_files(paths, variant):
    for path in paths:
        path.write_bytes(TEXT_VARIANTS[variant](path.read_text()).encode())


def add_macos_metadata(root):
    for path in list(root.rglob("*")):
        (path.parent / f"._{path.name}").write_bytes(b"\0\5\26\7")
        (path.parent / ".DS_Store").write_bytes(b"\0")


def truncate_file(path, fraction=0.6):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    return path


def write_timed_video(
    path, frames, ticks=None, codec="libx264", pixel_format="yuv420p", configure=None, **options
):
    """Show frame i at `ticks[i]` / 30 seconds. `configure` takes the stream, before encoding."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 30, options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = pixel_format
        if configure:
            configure(stream)
        for tick, values in zip(ticks or range(len(frames)), frames, strict=True):
            grey_format = "gray" if values.dtype == np.uint8 else "gray16le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), grey_format)
            frame.pts, frame.time_base = tick, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def create_dataset(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset
