"""From a reader's cases to validated, cached clips at the protocol's size."""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from osabench.core.case import Case, SkippedCase
from osabench.core.clip import Clip, Split, resize_image
from osabench.core.protocol import DataSettings
from osabench.data import cache, validation
from osabench.data.cache import CachedClips, CacheEntry
from osabench.data.playback import list_frames_between
from osabench.data.plugin_outputs import validate_cases, validate_clip
from osabench.data.validation import WHITE, ClipSummary
from osabench.registry import Registry
from osabench.utils.errors import InputError
from osabench.utils.hashing import compute_digest, compute_file_digest
from osabench.utils.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class Dataset:
    entries: dict[Split, list[CacheEntry]]
    skipped: list[SkippedCase]
    caching_seconds: float
    cases: dict[str, Case]
    """By the id of each of their clips."""

    @property
    def splits(self) -> dict[Split, CachedClips]:
        return {
            split: CachedClips([entry.path for entry in entries])
            for split, entries in self.entries.items()
        }

    @property
    def digest(self) -> str:
        return self.digest_splits(self.entries)

    def digest_splits(self, splits: Iterable[Split]) -> str:
        """Digest the decoded clips, which do not depend on where or how the files were saved."""
        return compute_digest({split: [e.digest for e in self.entries[split]] for split in splits})

    def list_summaries(self, split: Split) -> list[ClipSummary]:
        return [entry.summary for entry in self.entries[split]]

    def require_structures(self, split: Split, structures: Sequence[str]) -> None:
        validation.check_structures_present(self.list_summaries(split), structures, split)

    def require_clips(self, split: Split) -> None:
        if not self.entries[split]:
            reasons = "".join(f" {case.id}: {case.reason}" for case in self.skipped[:1])
            raise InputError(f"The data has no usable {split} clips.{reasons}")

    def require_all_cases(self, split: Split) -> None:
        if unreadable := [case for case in self.skipped if case.split == split]:
            others = f" (and {len(unreadable) - 1} more)" * (len(unreadable) > 1)
            raise InputError(
                f"The {split} case {unreadable[0].id}{others} cannot be read, and omitting it "
                f"would change the score. {unreadable[0].reason}"
            )


def open_dataset(
    settings: DataSettings,
    path: Path | None,
    splits: Collection[Split],
    progress: ProgressCallback = ignore_progress,
    registry: Registry | None = None,
) -> Dataset:
    """Decode the cases of `splits` that are not cached. Files of other splits are never opened."""
    start_time, registry = time.perf_counter(), registry or Registry()
    reader = registry.resolve_component("reader", settings.reader)
    listing = list(reader(settings, path))
    skipped = [case for case in listing if isinstance(case, SkippedCase)]
    cases = validate_cases([case for case in listing if not isinstance(case, SkippedCase)])
    cases = [case for case in cases if case.split in splits]
    # The decoding code is in the key, so that no upgrade or edit leaves a stale clip.
    package = Path(__file__).parents[1]
    files = [
        *package.glob("data/**/*.py"),
        *package.glob("media/**/*.py"),
        package / "core/clip.py",
    ]
    code = registry.compute_source_digest(reader), list(map(compute_file_digest, sorted(files)))
    ignored: dict = {"sector": True, "phantom": {"train", "val", "test"}}
    common_key = compute_digest(code, settings.model_dump(exclude=ignored))
    cache_directory = cache.create_private_directory("clips")

    def decode_case(case: Case) -> list[tuple[Clip, ClipSummary]]:
        decoded, clips = case.decode(), []
        for clip in decoded if isinstance(decoded, list) else [decoded]:
            source = validate_clip(clip, case, settings)
            prepared = prepare_clip(source, settings, case.split)
            clips.append((prepared, validation.summarize_clip(source, prepared)))
        return clips

    def cache_case(case: Case) -> list[CacheEntry] | SkippedCase:
        clips = []
        try:
            inputs: list[object] = [*map(compute_file_digest, case.files)] or [str(path)]
            if not case.files and case.metadata is None:
                # Nothing but the decoded content identifies this case.
                clips = decode_case(case)
                inputs = [[cache.digest_clip(clip), summary] for clip, summary in clips]
            identity = case.id, case.patient, case.split, case.metadata
            entry_path = cache_directory / compute_digest(common_key, *identity, inputs)
            if cached := cache.find_case(entry_path):
                return cached
            clips = clips or decode_case(case)
        except InputError as error:
            return SkippedCase(case.id, str(error), case.split)
        except OSError as error:
            reason = f"Cannot read {error.filename}: {error.strerror}."
            return SkippedCase(case.id, reason, case.split)
        except Exception as error:
            raise InputError(
                f"The reader {settings.reader} failed on {case.id}: {error!r}"
            ) from error
        cache.write_case(entry_path, clips)
        return cache.find_case(entry_path)

    entries: dict[Split, list[CacheEntry]] = {split: [] for split in splits}
    cases_by_clip: dict[str, Case] = {}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        for case_index, outcome in enumerate(pool.map(cache_case, cases)):
            if isinstance(outcome, SkippedCase):
                skipped.append(outcome)
            else:
                entries[cases[case_index].split] += outcome
                cases_by_clip |= {entry.summary.id: cases[case_index] for entry in outcome}
            progress("preparing data", (case_index + 1) / len(cases))
    finally:
        pool.shutdown(cancel_futures=True)
        progress("preparing data", None)
    dataset = Dataset(entries, skipped, time.perf_counter() - start_time, cases_by_clip)
    summaries = {split: dataset.list_summaries(split) for split in entries}
    validation.check_splits_disjoint(summaries)
    validation.check_mask_encoding(flat := [clip for clips in summaries.values() for clip in clips])
    validation.log_warnings(flat)
    return dataset


def prepare_clip(clip: Clip, settings: DataSettings, split: Split) -> Clip:
    """Select the protocol's frames and resize them. Masks stay at source resolution."""
    indices = list(range(len(clip.frames)))
    ed, es = clip.ed, clip.es
    if settings.frames or settings.labelled == "ends":
        if ed is None or es is None or not {ed, es} <= clip.masks.keys():
            raise InputError(f"{clip.id} lacks the ED and ES masks that this protocol needs.")
        if settings.frames:
            indices = list_frames_between(ed, es, settings.frames)
            ed, es = 0, settings.frames - 1
    masks = {
        # With one structure, 0/255 becomes 0/1.
        index: np.where(mask == WHITE, np.uint8(1), mask) if WHITE in mask else mask
        for index, source_index in enumerate(indices)
        if (mask := clip.masks.get(source_index)) is not None
    }
    labelled = [index for index in masks if settings.labelled == "all" or index in (ed, es)]
    source_numbers = clip.source_numbers or range(len(clip.frames))
    return replace(
        clip,
        frames=np.stack([resize_image(clip.frames[index], settings.size) for index in indices]),
        masks={index: masks[index] for index in labelled} if split == "train" else masks,
        ed=ed,
        es=es,
        labelled=tuple(labelled),
        source_numbers=tuple(source_numbers[index] for index in indices),
        source_length=clip.source_length or len(clip.frames),
        warnings=(),
    )
