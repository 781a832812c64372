"""Copying what plugins declare about tables into results, so that a report needs no plugin."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from osabench.results.schema import AblationRecord, Declarations, MetricRecord, Result

if TYPE_CHECKING:
    from osabench.registry import Registry


def collect_declarations(
    registry: "Registry", spec: str, metrics: Iterable[str] = ()
) -> Declarations:
    """A control has a plain name. An ablation compares models that have the options of `spec`."""
    model_name, separator, options = spec.partition(":")
    suffix = separator + options
    models = (plugin.get_components("model").get(spec) for plugin in registry.plugins)
    definitions = {name: registry.resolve_component("metric", name) for name in metrics}
    return Declarations(
        is_control=any(getattr(model, "is_control", False) for model in models),
        ablations=[
            AblationRecord(
                title=ablation.title,
                rows=tuple((added, a + suffix, b + suffix) for added, a, b in ablation.rows),
            )
            for ablation in registry.list_ablations()
            if any(model_name in pair for _, *pair in ablation.rows)
        ],
        metrics={
            name: MetricRecord(
                higher_is_better=metric.higher_is_better, tie_margin=metric.tie_margin
            )
            for name, metric in definitions.items()
        },
    )


def complete_declarations(result: Result) -> Result:
    """Results of format 1 have no declarations, and take those of the installed plugins."""
    if result.declarations:
        return result
    return result.replace(declarations=collect_declarations(_load_registry(), result.model))


@cache
def _load_registry() -> "Registry":
    # It imports torch, which a report on results of the current format does not need.
    from osabench.registry import Registry

    return Registry()
