"""Training a memory alone on one track of the recall task, and scoring its reads."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from osabench.core.memory import Memory
from osabench.core.protocol import Protocol
from osabench.data.episodes import GRID, RECALL_TRACKS, Episodes, EpisodeSampler
from osabench.utils.errors import DivergenceError
from osabench.utils.hashing import derive_seed

SELECTION_EPISODE_COUNT = 4
TRIAL_FRACTION = 0.25
"""Of the steps: every rate is trained for these, and only the best for the others."""


def run_episodes(memory: Memory, episodes: Episodes, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the cosines [B, queries] between reads and targets, and the memory's own loss."""
    state, losses = memory.initial_state(len(episodes.writes.keys), GRID, device), []
    for frame in (frames := episodes.writes.list_frames(device)):
        if memory.training and (loss := memory.loss(state, *frame)) is not None:
            losses.append(loss / len(frames))
        state = memory.write(state, *frame)
    cosines = [
        cosine_similarity(memory.read(state, query, context), target, dim=-1, eps=1e-18)
        for query, target, context in episodes.queries.list_frames(device)
    ]
    return torch.cat(cosines, 1), sum(losses, torch.zeros((), device=device))


@torch.no_grad()
def score_episodes(memory: Memory, episodes: Episodes, device: torch.device) -> Tensor:
    """Return each episode's mean of 100 cos² [B], where a negative cosine counts as 0."""
    cosines, _ = run_episodes(memory.eval(), episodes, device)
    return 100 * cosines.double().clamp(0, 1).square().mean(1).cpu()


def train_track(
    candidates: Sequence[Memory],
    track: str,
    protocol: Protocol,
    seed: int,
    device: torch.device,
    progress: Callable[[float], None],
) -> Memory:
    """Start a candidate at each of `recall.rates`, and finish the best that stays finite."""
    dims, (_, training_level, scored_levels) = candidates[0].dims, RECALL_TRACKS[track]
    rates = zip(candidates, protocol.recall.rates, strict=True)
    optimizers = {memory: _create_optimizer(memory, rate) for memory, rate in rates}
    sampler = EpisodeSampler(dims, SELECTION_EPISODE_COUNT, "selection", track, seed)
    selection = [sampler.draw_episodes(track, level) for level in scored_levels]

    def train_and_score(memory: Memory, steps: range) -> float:
        for step in steps:
            progress(step / protocol.budget.steps)
            torch.manual_seed(derive_seed("plugin", seed, step))
            sampler = EpisodeSampler(dims, protocol.train.batch, "train", track, seed, step)
            episodes = sampler.draw_episodes(track, training_level)
            cosines, memory_loss = run_episodes(memory.train(), episodes, device)
            if (loss := memory_loss - cosines.mean()).requires_grad:
                loss.backward()
                optimizers[memory].step()
                optimizers[memory].zero_grad()
        score = sum(score_episodes(memory, episodes, device).sum().item() for episodes in selection)
        return score if math.isfinite(score) else -math.inf

    steps = range(protocol.budget.steps)
    trial_count = math.ceil(TRIAL_FRACTION * len(steps))
    scores = {memory: train_and_score(memory, steps[:trial_count]) for memory in candidates}
    for memory in sorted(candidates, key=lambda memory: -scores[memory]):
        if train_and_score(memory, steps[trial_count:]) >= 0:
            return memory
    raise DivergenceError(f"the reads on {track} are not finite at any of recall.rates")


def _create_optimizer(memory: Memory, rate: float) -> torch.optim.Adam:
    """Divide a matrix's rate by its fan-in, so that a step moves its output as a bias's does."""
    groups = [
        {"params": [parameter], "lr": rate / math.prod(parameter.shape[1:])}
        for parameter in memory.parameters()
    ]
    return torch.optim.Adam(groups)
