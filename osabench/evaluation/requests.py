"""The streams on which a split is scored. They are the same for every model and seed."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from osabench.core.clip import Clip, Pixels, resize_image
from osabench.core.protocol import Protocol
from osabench.core.scoring import Stream
from osabench.data.plugin_outputs import validate_stream
from osabench.evaluation.studies import Study, group_patients
from osabench.evaluation.tracks import create_clear_stream, create_track_rng
from osabench.registry import Registry

type Kind = Literal["clear", "stress", "listed"]


class StreamRequest(NamedTuple):
    kind: Kind
    track: str
    study: Study
    streams: list[Stream]
    """One for each slice of the study."""

    def list_segments(self, size: int) -> list[tuple[int, list[list[Pixels]]]]:
        """Split where the state is reset. Return each part's first step, and frames by slice."""
        frames = [[resize_image(frame, size) for frame in s.frames] for s in self.streams]
        if not self.streams[0].resets_state:
            return [(0, frames)]
        return [(step, [[part[step]] for part in frames]) for step in sorted(self.streams[0].masks)]


def generate_requests(
    registry: Registry, clips: Sequence[Clip], protocol: Protocol
) -> Iterator[list[StreamRequest]]:
    """Yield the requests of each patient."""
    study_count, study_index = len({clip.stack or clip.id for clip in clips}), 0
    long_indices = np.linspace(0, study_count - 1, protocol.stress.long_clips).round().tolist()
    stress_tracks = ["shadow", "reset"] if protocol.stress.shadow_rate else []

    def create_streams(track: str, study: Study, studies: Sequence[Study]) -> list[Stream]:
        create_stream = registry.resolve_component("track", track)
        others = [clip for other in studies if other is not study for clip in other]
        streams = (
            create_stream([clip, *others], protocol, create_track_rng(track, clip), False)
            for clip in study
        )
        return [validate_stream(stream, track, protocol.data.classes) for stream in streams]

    for _, studies in group_patients(clips):
        requests = []
        for study in studies:
            clear_streams = list(map(create_clear_stream, study))
            requests.append(StreamRequest("clear", "clear", study, clear_streams))
            long_tracks = ["long"] * (study_index in long_indices)
            tracks: dict[Kind, Sequence[str]] = {
                "stress": stress_tracks + long_tracks,
                "listed": protocol.tracks,
            }
            for kind, names in tracks.items():
                requests += [
                    StreamRequest(kind, name, study, create_streams(name, study, studies))
                    for name in names
                ]
            study_index += 1
        yield requests
