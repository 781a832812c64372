"""Spearman's correlation, over models, between the tracks of two sets of results.

Usage: python benchmarks/correlate.py ROW_RESULTS COLUMN_RESULTS

Models are matched by name, without their options. Controls are left out unless a third argument
is --controls.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from osabench.results.storage import find_results


def load_scores(directory):
    """Return each model's test scores by track, averaged over seeds."""
    runs = defaultdict(list)
    for result in find_results([Path(directory)]):
        is_included = "--controls" in sys.argv or not result.declarations.is_control
        if result.status == "ok" and result.split == "test" and is_included:
            runs[result.model.partition(":")[0]].append(result.tracks | {"score": result.score})
    return {
        model: {track: np.mean([seed[track] for seed in seeds]) for track in seeds[0]}
        for model, seeds in runs.items()
    }


if __name__ == "__main__":
    rows, columns = map(load_scores, sys.argv[1:3])
    models = sorted(rows.keys() & columns.keys())
    print(f"{len(models)} models: {', '.join(models)}\n")
    print("|", " | ".join(["", *columns[models[0]]]), "|")
    for row_track in rows[models[0]]:
        correlations = [
            spearmanr([(rows[model][row_track], columns[model][track]) for model in models])[0]
            for track in columns[models[0]]
        ]
        print("|", " | ".join([row_track, *(f"{value:.2f}" for value in correlations)]), "|")
