"""The episodes of the recall task: synthetic frames of keys and values, and then queries."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from osabench.core.memory import Dims
from osabench.utils.hashing import derive_seed

GRID = (4, 4)
TOKEN_COUNT = GRID[0] * GRID[1]
CONTEXT_NOISE = 0.5
VALUE_NOISE = 2


class Pairs(NamedTuple):
    keys: Tensor
    """[B, count, Ck], of unit length. `count` is a multiple of TOKEN_COUNT."""
    values: Tensor
    is_distractor: bool = False


class Tokens(NamedTuple):
    keys: Tensor
    values: Tensor
    contexts: Tensor

    def list_frames(self, device: torch.device) -> list[tuple[Tensor, ...]]:
        frames = zip(*(tensor.to(device).split(TOKEN_COUNT, 1) for tensor in self), strict=True)
        return [tuple(tensor.contiguous() for tensor in frame) for frame in frames]


class Episodes(NamedTuple):
    writes: Tokens
    queries: Tokens
    """Their values are the targets, which the memory never receives."""


class EpisodeSampler:
    """Draws `batch_size` episodes at a time, from the generator that `key` names."""

    def __init__(self, dims: Dims, batch_size: int, *key: str | int) -> None:
        self.dims, self.batch_size = dims, batch_size
        self.generator = torch.Generator().manual_seed(derive_seed("recall", *key))
        marker_generator = torch.Generator().manual_seed(derive_seed("recall contexts"))
        markers = torch.randn(2, dims.context, generator=marker_generator)
        self._markers = normalize(markers) * dims.context**0.5

    def draw_noise(self, count: int, channels: int) -> Tensor:
        return torch.randn(self.batch_size, count, channels, generator=self.generator)

    def draw_pairs(self, count: int) -> Pairs:
        keys = normalize(self.draw_noise(count, self.dims.key), dim=-1)
        return Pairs(keys, self.draw_noise(count, self.dims.value))

    def draw_episodes(self, track: str, level: int) -> Episodes:
        written, queried = RECALL_TRACKS[track].draw(self, level)
        queries = self._add_contexts(queried)
        # Shuffled, so that a token's position does not identify its value.
        order = self.draw_noise(queries.keys.shape[1], 1).argsort(1)
        shuffled = Tokens(*(tensor.take_along_dim(order, 1) for tensor in queries))
        return Episodes(self._add_contexts(written), shuffled)

    def _add_contexts(self, groups: Sequence[Pairs]) -> Tokens:
        contexts = [
            self._markers[int(is_distractor)]
            + CONTEXT_NOISE * self.draw_noise(keys.shape[1], self.dims.context)
            for keys, _, is_distractor in groups
        ]
        keys, values, _ = zip(*groups, strict=True)
        return Tokens(torch.cat(keys, 1), torch.cat(values, 1), torch.cat(contexts, 1))


type WrittenAndQueried = tuple[list[Pairs], list[Pairs]]


def draw_capacity(sampler: EpisodeSampler, pair_count: int) -> WrittenAndQueried:
    pairs = sampler.draw_pairs(pair_count)
    return [pairs], [pairs]


def draw_correlated(sampler: EpisodeSampler, pair_count: int) -> WrittenAndQueried:
    """The keys share a direction, which makes their cosines about 0.5."""
    keys, values, _ = sampler.draw_pairs(pair_count)
    pairs = Pairs(normalize(keys + sampler.draw_pairs(1).keys, dim=-1), values)
    return [pairs], [pairs]


def draw_overwrite(sampler: EpisodeSampler, binding_count: int) -> WrittenAndQueried:
    """16 pairs, and then 16 other keys that are bound to new values `binding_count` times."""
    kept, keys = sampler.draw_pairs(16), sampler.draw_pairs(16).keys
    bindings = [Pairs(keys, sampler.draw_pairs(16).values) for _ in range(binding_count)]
    return [kept, *bindings], [kept, bindings[-1]]


def draw_retention(sampler: EpisodeSampler, frame_count: int) -> WrittenAndQueried:
    pairs, others = sampler.draw_pairs(32), sampler.draw_pairs(frame_count * TOKEN_COUNT)
    return [pairs, others._replace(is_distractor=True)], [pairs]


def draw_recency(sampler: EpisodeSampler, frame_count: int) -> WrittenAndQueried:
    pairs, others = sampler.draw_pairs(32), sampler.draw_pairs(frame_count * TOKEN_COUNT)
    return [others, pairs], [pairs]


def draw_denoise(sampler: EpisodeSampler, repeat_count: int) -> WrittenAndQueried:
    pairs = sampler.draw_pairs(32)
    noises = (VALUE_NOISE * sampler.draw_noise(32, sampler.dims.value) for _ in range(repeat_count))
    return [Pairs(pairs.keys, pairs.values + noise) for noise in noises], [pairs]


class RecallTrack(NamedTuple):
    draw: Callable[[EpisodeSampler, int], WrittenAndQueried]
    training_level: int
    scored_levels: tuple[int, ...]


RECALL_TRACKS = {
    "capacity": RecallTrack(draw_capacity, 64, (32, 64, 256)),
    "correlated": RecallTrack(draw_correlated, 48, (48,)),
    "overwrite": RecallTrack(draw_overwrite, 4, (4, 32)),
    "retention": RecallTrack(draw_retention, 6, (6, 128)),
    "recency": RecallTrack(draw_recency, 6, (6, 128)),
    "denoise": RecallTrack(draw_denoise, 4, (4, 16)),
}
