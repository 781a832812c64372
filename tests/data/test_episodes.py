import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import osabench
from osabench import Dims, Memory
from osabench.data.episodes import RECALL_TRACKS, EpisodeSampler
from osabench.training.recall import score_episodes
from support.tiny import CPU

LEVELS = [(name, level) for name, track in RECALL_TRACKS.items() for level in track.scored_levels]


class LeastSquaresMemory(Memory):
    def initial_state(self, batch, grid, device):
        return torch.zeros(batch, 0, self.dims.key), torch.zeros(batch, 0, self.dims.value)

    def read(self, state, query, context):
        return query @ state[0].pinverse() @ state[1]

    def write(self, state, key, value, context):
        return torch.cat([state[0], key], 1), torch.cat([state[1], value], 1)


def draw_episodes(track, level, dims=Dims(), count=8, seed=0):  # noqa: B008
    return EpisodeSampler(dims, count, seed).draw_episodes(track, level)


def find_writes(episodes):
    """Return a mask [B, queries, writes] of the writes that have each query's key."""
    return episodes.queries.keys @ episodes.writes.keys.mT > 0.9999


@given(st.sampled_from([32, 64, 128]), st.sampled_from([32, 64, 256]), st.integers(0, 99))
def test_capacity_matches_the_closed_forms(Ck, P, seed):
    dims = Dims(key=Ck)
    episodes = draw_episodes("capacity", P, dims, seed=seed)
    plain_sum = score_episodes(osabench.create_memory("baseline", dims), episodes, CPU).mean()
    assert plain_sum == pytest.approx(100 * Ck / (Ck - 1 + P), abs=1.5)
    least_squares = score_episodes(LeastSquaresMemory(dims), episodes, CPU).mean()
    assert least_squares == pytest.approx(100 * min(1, Ck / P), abs=1)


def test_zero_read_scores_0():
    assert not score_episodes(
        osabench.create_memory("framewise"), draw_episodes("capacity", 32), CPU
    ).any()


@pytest.mark.parametrize(("track", "level"), LEVELS)
def test_target_is_the_latest_value_or_the_mean_of_noisy_ones(track, level):
    episodes = draw_episodes(track, level, count=2)
    is_written = find_writes(episodes).float()
    assert is_written.any(2).all()
    if track == "denoise":
        error = is_written @ episodes.writes.values / level - episodes.queries.values
        assert error.std() == pytest.approx(2 / level**0.5, rel=0.05)
    else:
        latest = is_written.cumsum(2).argmax(2, keepdim=True)
        assert torch.equal(
            episodes.writes.values.take_along_dim(latest, 1), episodes.queries.values
        )


@pytest.mark.parametrize("track", RECALL_TRACKS)
def test_no_target_can_be_read_from_context_key_or_position(track):
    episodes = draw_episodes(track, RECALL_TRACKS[track].training_level, count=32)
    keys, targets, contexts = episodes.queries
    first_write = find_writes(episodes).float().argmax(2, keepdim=True)
    write_contexts = episodes.writes.contexts.take_along_dim(first_write, 1)
    inputs = torch.cat([keys, contexts, write_contexts], 2)
    mapping = inputs[:16].flatten(0, 1).pinverse() @ targets[:16].flatten(0, 1)
    assert abs(torch.cosine_similarity(inputs[16:] @ mapping, targets[16:], -1).mean()) < 0.01
    same_position = first_write[..., 0] % 16 == torch.arange(keys.shape[1]) % 16
    assert same_position.float().mean() == pytest.approx(1 / 16, abs=0.03)


def test_correlated_keys_have_cosines_near_one_half():
    keys = draw_episodes("correlated", 48).writes.keys
    assert (keys @ keys.mT).median() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("track", "expected_distance"), [("retention", 2**0.5), ("recency", 0)])
def test_only_retention_marks_its_distractors(track, expected_distance):
    episodes = draw_episodes(track, 6)
    is_queried = find_writes(episodes).any(1)
    queried, others = (episodes.writes.contexts[mask] for mask in (is_queried, ~is_queried))
    distance = (queried.mean(0) - others.mean(0)).square().mean().sqrt()
    assert distance == pytest.approx(expected_distance, abs=0.2)
    assert queried.std(0).mean() == pytest.approx(0.5, abs=0.02)
