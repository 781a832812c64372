"""Selection of a clip's decoder by file format."""

from pathlib import Path

from osabench.media import images, video
from osabench.media.dicom.reader import is_dicom, open_dicom
from osabench.media.nifti import is_nifti, open_nifti
from osabench.media.recording import Recording
from osabench.utils.errors import InputError
from osabench.utils.files import list_entries


def open_recording(path: Path) -> Recording:
    if path.is_dir():
        return _open_directory(path)
    if not path.is_file():
        raise InputError(f"No such file or directory: {path}.")
    if is_nifti(path):
        return open_nifti(path)
    if is_dicom(path):
        return open_dicom(path, [path])
    if path.suffix.lower() in video.SUFFIXES:
        return video.Video(path).recording
    if path.suffix.lower() in images.SUFFIXES:
        return images.open_images(path, [path])
    raise InputError(
        f"{path} is not a video ({', '.join(video.SUFFIXES)}), an image, NIfTI or DICOM."
    )


def remove_suffix(name: str) -> str:
    """Return the file name `name` without its suffix, of which .nii.gz is one."""
    return Path(name[:-3] if name.lower().endswith(".gz") else name).stem


def _open_directory(directory: Path) -> Recording:
    """Open whichever is more numerous, since an export may add previews to a DICOM series."""
    image_files = images.list_image_files(directory)
    others = set(filter(Path.is_file, list_entries(directory).values())) - set(image_files)
    dicom_files = sorted(filter(is_dicom, others), key=lambda file: images.split_numbers(file.name))
    if len(dicom_files) > len(image_files):
        return open_dicom(directory, dicom_files)
    if not image_files:
        raise InputError(f"{directory} contains no DICOM or images ({', '.join(images.SUFFIXES)}).")
    return images.open_images(directory, image_files)
