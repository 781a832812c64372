"""The recall task: what a memory alone can store, overwrite and retain."""

from pathlib import Path
from time import perf_counter

import torch
from torch import Tensor

from osabench.core.clip import Split
from osabench.core.memory import Memory, count_state_bytes
from osabench.core.model import Trained
from osabench.core.protocol import Protocol
from osabench.data.episodes import GRID, RECALL_TRACKS, EpisodeSampler
from osabench.nn.construction import fork_seeded_rng, get_dims
from osabench.results.schema import DataRecord, Patient
from osabench.tasks.base import DataRequest, Scores, Task, TaskContext, TaskData
from osabench.training.recall import score_episodes, train_track
from osabench.utils.errors import DivergenceError, InputError, create_name_error
from osabench.utils.hashing import compute_digest

EPISODES_PER_BATCH = 8


class RecallTask(Task):
    def prepare_data(self, request: DataRequest) -> TaskData:
        protocol = request.protocol
        if request.path:
            raise InputError(f"The protocol {protocol.name} generates its data: omit --data.")
        for track in protocol.tracks:
            if track not in RECALL_TRACKS:
                raise create_name_error("recall track", track, RECALL_TRACKS)
        digest = compute_digest("recall")
        record = DataRecord(digest=digest, clips={request.splits[-1]: protocol.recall.episodes})
        return TaskData(record, digest, None, {}, 0)

    def is_single_threaded(self, protocol: Protocol) -> bool:
        return True

    def train_model(self, context: TaskContext, checkpoint: Path) -> Trained:
        """Train a new memory for each track. Its weights have the track's name as a prefix."""
        protocol, start_time, memories = context.protocol, perf_counter(), torch.nn.ModuleDict()
        is_trainable = any(p.requires_grad for p in _create_memory(context).parameters())
        for index, track in enumerate(protocol.tracks):

            def progress(fraction: float, index: int = index) -> None:
                context.progress("training", (index + fraction) / len(protocol.tracks))

            candidates = [_create_memory(context) for _ in protocol.recall.rates]
            memories[track] = (
                train_track(candidates, track, protocol, context.seed, context.device, progress)
                if is_trainable
                else candidates[0]
            )
        steps = protocol.budget.steps if is_trainable else None
        return Trained(memories.state_dict(), perf_counter() - start_time, steps)

    def score_model(self, context: TaskContext, weights: dict[str, Tensor], split: Split) -> Scores:
        memories = {track: _create_memory(context) for track in context.protocol.tracks}
        torch.nn.ModuleDict(memories).load_state_dict(weights)
        levels, tracks = {}, {}
        for index, (track, memory) in enumerate(memories.items()):
            context.progress("scoring", index / len(memories))
            scored_levels = RECALL_TRACKS[track].scored_levels
            scores = torch.stack(
                [_score_level(context, memory, track, level, split) for level in scored_levels]
            )
            levels[track] = dict(zip(map(str, scored_levels), scores.mean(1).tolist(), strict=True))
            tracks[track] = scores.mean(0)
        table = torch.stack(list(tracks.values()), 1)
        fields = {
            "score": table.mean().item(),
            "tracks": dict(zip(tracks, table.mean(0).tolist(), strict=True)),
            "levels": levels,
            "patients": {
                f"episode{index}": Patient(
                    score=row.mean().item(), tracks=dict(zip(tracks, row.tolist(), strict=True))
                )
                for index, row in enumerate(table)
            },
        }
        state_bytes = count_state_bytes(memory.initial_state(1, GRID, context.device))
        return Scores(fields, {}, "float32", state_bytes)


def _create_memory(context: TaskContext) -> Memory:
    with fork_seeded_rng("memory", context.seed):
        return context.model.create_memory(get_dims(context.protocol)).to(context.device)


def _score_level(
    context: TaskContext, memory: Memory, track: str, level: int, split: Split
) -> Tensor:
    """Return the score of each episode. They are the same for every model and seed."""
    count, batches = context.protocol.recall.episodes, []
    sampler = EpisodeSampler(memory.dims, EPISODES_PER_BATCH, split, track, level)
    for _ in range(0, count, EPISODES_PER_BATCH):
        batches.append(score_episodes(memory, sampler.draw_episodes(track, level), context.device))
    if not (scores := torch.cat(batches)[:count]).isfinite().all():
        raise DivergenceError(f"the reads on {track} are not finite at level {level}")
    return scores
