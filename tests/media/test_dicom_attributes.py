import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osabench import InputError
from osabench.media.formats import open_recording
from support.beat import FRAMES, compute_mae
from support.files import create_dataset, create_region, write_dicom

COLOUR_FLOW = 2


def open_with(directory, **fields):
    return open_recording(write_dicom(directory / "a", FRAMES, **fields))


def create_groups(**groups):
    return create_dataset(**{name: [create_dataset(**fields)] for name, fields in groups.items()})


def create_scaled_region(box, row_cm, column_cm, data_type=1):
    region = create_region(box)
    region.update({"PhysicalDeltaY": row_cm, "PhysicalDeltaX": column_cm})
    region.RegionDataType = data_type
    return region


def write_series(directory, fields_by_frame, names=None, frames=FRAMES[::2]):
    for name, frame, fields in zip(names or range(99), frames, fields_by_frame, strict=False):
        write_dicom(directory / f"IM{name}", frame, PixelSpacing=[1.5, 1.25], **fields)
    return directory


@pytest.mark.parametrize(
    "fields",
    [
        {"FrameTime": 20, "CineRate": 30, "RecommendedDisplayFrameRate": 10},
        {"FrameTimeVector": [0] + [20] * 23, "CineRate": 30},
        {"FrameTimeVector": [20] * 23},
        {"FrameTimeVector": [0] + [9] * 23, "FrameTime": 20, "FrameIncrementPointer": "FrameTime"},
        {"FrameTime": 0, "CineRate": 50, "RecommendedDisplayFrameRate": 10},
        {"RecommendedDisplayFrameRate": 50},
        {"ActualFrameDuration": 20},
        {"EffectiveDuration": 0.48},
        {"TemporalResolution": 20},
        {"NominalInterval": 480, "CardiacNumberOfImages": 24},
        {"HeartRate": 125, "CardiacNumberOfImages": 24},
    ],
)
def test_every_timing_attribute_gives_the_rate(tmp_path, fields):
    assert open_with(tmp_path, **fields).fps == pytest.approx(50)


def test_frame_time_vector_keeps_a_pause(tmp_path):
    recording = open_with(tmp_path, FrameTimeVector=[0, 1000] + [20] * 22)
    assert (recording.fps, recording.get_time(2)) == (50, pytest.approx(1.02))


@pytest.mark.parametrize(
    ("group", "create_fields"),
    [
        ("CardiacSynchronization", lambda t: {"NominalCardiacTriggerDelayTime": 40.0 * t}),
        ("CardiacSynchronization", lambda t: {"ActualCardiacTriggerDelayTime": 40.0 * t}),
        (
            "CardiacSynchronization",
            lambda t: {"NominalPercentageOfCardiacPhase": 4.0 * t, "RRIntervalTimeNominal": 1000.0},
        ),
        ("TemporalPosition", lambda t: {"TemporalPositionTimeOffset": 0.04 * t}),
        ("FrameContent", lambda t: {"FrameReferenceDateTime": f"20200101120000.{4 * t:02d}"}),
        ("FrameContent", lambda t: {"FrameAcquisitionDuration": 40.0}),
    ],
)
def test_functional_groups_give_spacing_and_rate(tmp_path, group, create_fields):
    recording = open_with(
        tmp_path,
        SharedFunctionalGroupsSequence=[
            create_groups(PixelMeasuresSequence={"PixelSpacing": [1.5, 1.25]})
        ],
        PerFrameFunctionalGroupsSequence=[
            create_groups(**{f"{group}Sequence": create_fields(t)}) for t in range(24)
        ],
    )
    assert (recording.spacing, recording.fps) == ((1.5, 1.25), 25)


def test_frames_are_sorted_by_temporal_position(tmp_path):
    order = np.random.default_rng(0).permutation(24).tolist()
    groups = [create_groups(FrameContentSequence={"TemporalPositionIndex": t + 1}) for t in order]
    path = write_dicom(tmp_path / "a", FRAMES[order], PerFrameFunctionalGroupsSequence=groups)
    assert compute_mae(open_recording(path).read_frames()) == 0


@pytest.mark.parametrize(
    "create_fields",
    [
        lambda z: {"PlanePositionSequence": {"ImagePositionPatient": [0, 0, 8 * z]}},
        lambda z: {"FrameContentSequence": {"InStackPositionNumber": z + 1}},
        lambda z: {
            "PlaneOrientationSequence": {
                "ImageOrientationPatient": [*np.eye(3)[z], *np.eye(3)[z - 1]]
            }
        },
    ],
)
def test_several_slices_are_named(tmp_path, create_fields):
    groups = [create_groups(**create_fields(index // 8)) for index in range(24)]
    with pytest.raises(InputError, match="3 slices"):
        open_with(tmp_path, PerFrameFunctionalGroupsSequence=groups)


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        ([((0, 0, 19, 15), 0.16, 0.16), ((20, 0, 79, 63), 0.04, 0.04)], (0.4, 0.4)),
        ([((0, 0, 39, 63), 0.16, 0.16), ((40, 0, 79, 63), 0.04, 0.04)], None),
        ([((0, 0, 39, 63), 0.04, 0.04), ((40, 0, 79, 63), 0.04, 0.04)], (0.4, 0.4)),
        ([((0, 0, 79, 63), 0.05, 0.04, COLOUR_FLOW)], (0.5, 0.4)),
    ],
    ids=["inset", "two scales", "dual", "colour flow"],
)
def test_region_spacing(tmp_path, regions, expected):
    recording = open_with(tmp_path, regions=[create_scaled_region(*region) for region in regions])
    assert recording.spacing == pytest.approx(expected)


@pytest.mark.parametrize(
    "fields",
    [
        {"PixelSpacing": [0.5, 0.4], "ImagerPixelSpacing": [1, 1]},
        {"PixelSpacing": [0.5, 0.4], "regions": [create_region((0, 0, 9, 9), spatial_format=4)]},
        {"ImagerPixelSpacing": [1, 0.8], "EstimatedRadiographicMagnificationFactor": 2},
        {
            "ImagerPixelSpacing": [1, 0.8],
            "DistanceSourceToDetector": 1000,
            "DistanceSourceToPatient": 500,
        },
        {"NominalScannedPixelSpacing": [0.5, 0.4]},
    ],
)
def test_every_calibration_attribute_gives_the_spacing(tmp_path, fields):
    assert open_with(tmp_path, **fields).spacing == (0.5, 0.4)


def test_pixel_aspect_ratio_is_no_calibration(tmp_path):
    recording = open_with(tmp_path, PixelAspectRatio=[1, 2])
    assert (recording.spacing, recording.pixel_aspect_ratio) == (None, 2)


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_malformed_attribute_is_skipped(tmp_path):
    path = write_dicom(tmp_path / "a", FRAMES, FrameTime="33.125", CineRate=50)
    path.write_bytes(path.read_bytes().replace(b"33.125", b"33,125"))
    assert open_recording(path).fps == 50


@given(
    st.permutations(range(12)),
    st.sampled_from(
        [
            lambda t: {"TriggerTime": 40 * t, "InstanceNumber": (t + 5) % 12},
            lambda t: {"InstanceNumber": t, "AcquisitionTime": f"120000.{4 * t:02d}"},
            lambda t: {"TemporalPositionIdentifier": t, "TemporalResolution": 40},
        ]
    ),
)
def test_series_is_ordered_by_its_headers(tmp_path_factory, names, create_fields):
    directory = write_series(
        tmp_path_factory.mktemp("series"), map(create_fields, range(12)), names
    )
    (directory / "README.txt").write_text("Exported by a scanner")
    recording = open_recording(directory)
    assert compute_mae(recording.read_frames(), FRAMES[::2]) == 0
    assert (recording.spacing, recording.fps) == ((1.5, 1.25), 25)


@pytest.mark.parametrize(
    ("create_fields", "message"),
    [
        (lambda t: {"SliceLocation": t % 2}, "2 slices"),
        (lambda t: {"SeriesInstanceUID": f"1.2.{t % 2}"}, "several DICOM series"),
        (lambda t: {"TriggerTime": t // 2, "InstanceNumber": t}, "one TriggerTime"),
    ],
)
def test_mixed_series_is_rejected(tmp_path, create_fields, message):
    with pytest.raises(InputError, match=message):
        open_recording(write_series(tmp_path, map(create_fields, range(12))))


def test_rescale_that_differs_between_frames_is_applied(tmp_path):
    fields = [
        {"RescaleSlope": 1, "RescaleIntercept": 0},
        {"RescaleSlope": 2, "RescaleIntercept": 0},
    ]
    directory = write_series(tmp_path, fields, frames=[FRAMES[0], FRAMES[1] // 2])
    assert compute_mae(open_recording(directory).read_frames(), FRAMES[:2]) == 0
