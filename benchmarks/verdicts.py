"""The false-winner rate and the power of the verdicts, on simulated tables.

Usage: python benchmarks/verdicts.py [TABLE_COUNT]
"""

import sys
from itertools import combinations

import numpy as np

from osabench.results.statistics import ScoreComparison

SEED_SD, PATIENT_SD, PATIENT_COUNT = 0.2, 0.6, 40
EQUAL_SEED_COUNTS = [[seeds] * models for models in (2, 3, 8) for seeds in (3, 5)]
UNEQUAL_SEED_COUNTS = [[3, 5], [5, 3, 3], [2, 5, 5], [3] + [5] * 7, [2, 3, 4, 5] * 2]


def simulate_comparisons(
    seed_counts, table_count, *, noise_factor=1, lead=0, shared_sd=0, residual_sd=0, paired=True
):
    """Model "0" has `noise_factor` times the others' SD between seeds, and leads by `lead`."""
    rng = np.random.default_rng(0)
    models = {str(index): count for index, count in enumerate(seed_counts)}
    initializations = {name: [paired or name] * count for name, count in models.items()}
    for _ in range(table_count):
        common = rng.normal(90, 4, PATIENT_COUNT) + rng.normal(0, shared_sd, (max(seed_counts), 1))
        scores = {
            name: common[:count]
            + rng.normal(0, PATIENT_SD, PATIENT_COUNT)
            + rng.normal(0, SEED_SD * (noise_factor if name == "0" else 1), (count, 1))
            + rng.normal(0, residual_sd, (count, PATIENT_COUNT))
            + lead * (name == "0")
            for name, count in models.items()
        }
        yield ScoreComparison(scores, initializations)


def measure_false_winner_rate(seed_counts, table_count, **options):
    """The percentage of tables of equal models in which any pair is decided."""
    return 100 * np.mean(
        [
            any(
                comparison.get_difference(*pair).verdict in ("better", "worse")
                for pair in combinations(comparison.eligible, 2)
            )
            for comparison in simulate_comparisons(seed_counts, table_count, **options)
        ]
    )


def measure_power(seed_counts, table_count, **options):
    """The percentage of tables in which a lead of one point over a given model is found."""
    comparisons = simulate_comparisons(seed_counts, table_count, lead=1, **options)
    return 100 * np.mean([one.get_difference("0", "1").verdict == "better" for one in comparisons])


if __name__ == "__main__":
    table_count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print("Seeds per model: false winners, the same with one noisy model, power (%)")
    for counts in EQUAL_SEED_COUNTS + UNEQUAL_SEED_COUNTS:
        rates = [measure_false_winner_rate(counts, table_count, noise_factor=n) for n in (1, 3)]
        rates.append(measure_power(counts, table_count))
        print(f"{counts}: {', '.join(f'{rate:.1f}' for rate in rates)}", flush=True)
