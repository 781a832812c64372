"""Results with synthetic scores, based on the stored fixture."""

from pathlib import Path

import numpy as np

from osabench.config import get_settings
from osabench.core.protocol import BENCHMARK_VERSION
from osabench.report.builder import build_document
from osabench.report.renderers import RENDERERS
from osabench.results.sections import group_into_sections
from osabench.results.storage import load_result
from osabench.runs.declarations import complete_declarations
from osabench.runs.provenance import mark_unsuccessful
from osabench.utils.hashing import compute_digest
from support import tiny

FIXTURES = Path(__file__).parents[1] / "fixtures"
CURRENT_SETTINGS = get_settings(tiny.create_protocol())


def create_result(model, seed=0, dice=90.0, overrides=None, **fields):
    base = load_result(FIXTURES / "result-format-1.json")
    rng = np.random.default_rng([seed, *model.encode()])
    scores = dice + np.linspace(-2, 2, 12) + rng.normal(0, 0.1) + rng.normal(0, 0.2, 12)
    patient = next(iter(base.patients.values()))
    patients = {
        f"p{index}": patient.model_copy(
            update={"score": score, "dice": score, "shadow_dice": score - 9}
            | {"ef_true": 40.0 + index, "ef_predicted": score / 2}
        )
        for index, score in enumerate(scores.tolist())
    }
    settings, mean = CURRENT_SETTINGS | (overrides or {}), float(scores.mean())
    result = base.replace(
        model=model,
        seed=seed,
        protocol=base.protocol.model_copy(
            update={"settings": settings, "digest": compute_digest(settings)}
        ),
        score=mean,
        patients=patients,
        accuracy=base.accuracy.model_copy(update={"dice": mean}),
    ).replace_provenance(benchmark_version=BENCHMARK_VERSION)
    return complete_declarations(result).replace(**fields)


def create_failure(model, seed=0, status="failed", error="", overrides=None):
    return mark_unsuccessful(create_result(model, seed, overrides=overrides), status, error)


def create_results(means, seed_count=3):
    return [create_result(m, seed, dice) for m, dice in means.items() for seed in range(seed_count)]


def create_section(results):
    [section] = group_into_sections(results)
    return section


def render_results(results, format):
    return RENDERERS[format](build_document(results))
