"""Sequential fitting of the passes, each on the predictions of the previous one."""

import math
import time

import numpy as np
import torch
from xgboost import Booster, DMatrix, QuantileDMatrix

from osabench import IGNORE_LABEL, Training
from osabench_saab import sampling
from osabench_saab.cascade import ANCHOR_COUNTS, Unit, fit_cascade
from osabench_saab.passes import Pass
from osabench_saab.sampling import PixelSampler, PixelSamples
from osabench_saab.selection import select_channels
from osabench_saab.settings import Settings
from osabench_saab.views import ViewSpec

MAX_CASCADE_FRAMES, MAX_PIXELS = 200, 480_000
TRIAL_ROUNDS, TRIAL_STRIDE = 12, 8
BOOSTER_PARAMETERS = {"objective": "multi:softprob", "max_depth": 7, "eta": 0.25, "max_bin": 64}
BOOSTER_PARAMETERS |= {"colsample_bytree": 0.4, "min_child_weight": 5, "lambda": 10}


class PassFitter:
    def __init__(self, training: Training, settings: Settings) -> None:
        self.training, self.settings = training, settings
        self.start_time = time.perf_counter()
        self.rng = np.random.default_rng(training.seed)
        self.examples = sampling.sample_training_examples(training)
        self.depth = settings.units

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self.start_time

    def fit_passes(self) -> list[Pass]:
        side, passes = self._compute_crop_side(), list[Pass]()
        for index in range(self.settings.passes):
            view_spec = ViewSpec(side, index + 1 == self.settings.passes)
            passes.append(self._fit_pass(view_spec, index))
            if not view_spec.is_last:
                self._update_priors(passes[-1])
        return passes

    def _fit_pass(self, view_spec: ViewSpec, index: int) -> Pass:
        subset = self.examples[:: math.ceil(len(self.examples) / MAX_CASCADE_FRAMES)]
        images = torch.stack([example.create_view(view_spec).image for example in subset])
        units = fit_cascade(images, self.depth or len(ANCHOR_COUNTS))
        sampler = PixelSampler(view_spec, units, self.settings, self.rng)
        is_last = view_spec.is_last
        pixels = sampler.sample(self.examples, MAX_PIXELS // (1 if is_last else 2))
        # Select the depth in the first pass only: later, the prior dominates a small booster.
        self.depth = depth = self.depth or self._select_depth(pixels, sampler)
        columns = self._select_columns(pixels, units, depth)
        print(f"Pass {index + 1}: {depth} units, {len(columns)} features.")

        budget, pass_count = self.training.protocol.budget.seconds, self.settings.passes
        deadline = budget * (1 if is_last else (index + 0.7) / pass_count) if budget else math.inf
        rounds = math.inf if budget and is_last else self.settings.rounds // (1 if is_last else 2)
        booster, matrix = self._create_booster(pixels, columns)
        while (round_index := booster.num_boosted_rounds()) < 1 or (
            round_index < rounds and self.elapsed_seconds < deadline
        ):
            booster.update(matrix, round_index)
            fraction = (index + round_index / max(rounds, 1)) / pass_count
            self.training.progress(min(1, self.elapsed_seconds / budget if budget else fraction))
        return Pass(view_spec, units[:depth], columns, booster.copy(), self.settings.position)

    def _update_priors(self, fitted: Pass) -> None:
        shape = fitted.predict_probabilities(self.examples[0].create_view(fitted.view_spec)).shape
        buffer = torch.empty(len(self.examples), *shape)
        for example, slot in zip(self.examples, buffer, strict=True):
            view = example.create_view(fitted.view_spec)
            example.prior = slot.copy_(fitted.predict_probabilities(view)), view.window

    def _select_depth(self, pixels: PixelSamples, sampler: PixelSampler) -> int:
        """Return the unit count that minimizes the validation loss of a small booster."""
        if not (examples := sampling.sample_validation_examples(self.training.val, self.rng)):
            return 4
        held_out, losses = sampler.sample(examples, MAX_PIXELS // TRIAL_STRIDE), {}
        for depth in range(2, len(sampler.units) + 1):
            columns = self._select_columns(pixels, sampler.units, depth)
            booster, matrix = self._create_booster(pixels.subsample(TRIAL_STRIDE), columns)
            for round_index in range(TRIAL_ROUNDS):
                booster.update(matrix, round_index)
            predicted = booster.inplace_predict(held_out.features[:, columns])
            likelihood = np.take_along_axis(predicted, held_out.labels[:, None], 1)[:, 0]
            losses[depth] = -np.average(np.log(likelihood), weights=held_out.weights)
        return min(losses, key=losses.__getitem__)

    def _select_columns(self, pixels: PixelSamples, units: list[Unit], depth: int) -> np.ndarray:
        """Return the selected channels of `depth` units, then the context as negative indices."""
        channel_count, subset = sum(ANCHOR_COUNTS[:depth]), pixels.subsample(TRIAL_STRIDE)
        selected = np.arange(channel_count)
        if self.settings.selection:
            selected = select_channels(subset.features[:, :channel_count], subset.labels)
        context_count = pixels.features.shape[1] - sum(ANCHOR_COUNTS[: len(units)])
        return np.r_[selected, np.arange(-context_count, 0)]

    def _create_booster(self, pixels: PixelSamples, columns: np.ndarray) -> tuple[Booster, DMatrix]:
        features, weights = pixels.features.take(columns, 1), pixels.weights / pixels.weights.mean()
        max_bin = BOOSTER_PARAMETERS["max_bin"]
        matrix = QuantileDMatrix(features, pixels.labels, weight=weights, max_bin=max_bin)
        parameters = {"num_class": self.training.protocol.data.classes, "seed": self.training.seed}
        return Booster(BOOSTER_PARAMETERS | parameters, [matrix]), matrix

    def _compute_crop_side(self) -> int:
        """Return the 99th percentile of the masks' extents, plus 15 % for localization error."""
        masks = (example.mask % IGNORE_LABEL for example in self.examples)
        foregrounds = filter(len, (mask.nonzero() for mask in masks))
        extents = [int((points.amax(0) - points.amin(0)).max()) + 1 for points in foregrounds]
        size = self.training.protocol.data.size
        return min(size, 16 * math.ceil(1.15 * np.percentile(extents or [size], 99) / 16))
