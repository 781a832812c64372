"""What identifies a run's weights and its evaluation."""

from pathlib import Path

from osabench.config import get_settings, get_training_settings
from osabench.core.model import Model
from osabench.core.protocol import BENCHMARK_VERSION, Protocol
from osabench.hooks import Kind
from osabench.registry import Registry
from osabench.results.schema import ProtocolRecord, Provenance, Result
from osabench.runs.declarations import collect_declarations
from osabench.utils.hashing import compute_digest


def create_empty_result(
    registry: Registry, model: Model, source_digest: str, protocol: Protocol
) -> Result:
    """Describe what is to be measured. The result has no data and no measurement yet."""
    result = create_named_result(registry, model.name, source_digest, protocol)
    files = registry.list_plugin_files("model", model.name)
    return result.replace_provenance(plugin_files=[file.name for file in files]).replace(
        declarations=collect_declarations(registry, model.name, protocol.metrics)
    )


def create_named_result(
    registry: Registry, model_name: str, source_digest: str, protocol: Protocol
) -> Result:
    """Create an empty result under `model_name`, which no plugin needs to supply."""
    settings = get_settings(protocol)
    scoring_sources = [
        registry.compute_source_digest(component)
        for kind, name in _list_scoring_components(protocol)
        if registry.find_sources(component := registry.resolve_component(kind, name))
    ]
    return Result(
        model=model_name,
        seed=0,
        split=None,
        protocol=ProtocolRecord(
            name=protocol.name, digest=compute_digest(settings), settings=settings
        ),
        data=None,
        provenance=Provenance(
            benchmark_version=BENCHMARK_VERSION,
            source_digest=source_digest,
            scoring_digest=compute_digest(scoring_sources) if scoring_sources else None,
            protocol_files=[file.name for file in list_protocol_files(registry, protocol)],
        ),
        declarations=collect_declarations(registry, "", protocol.metrics),
    )


def compute_training_digest(
    registry: Registry, result: Result, protocol: Protocol, data_digest: str, hardware: object
) -> str:
    """Digest all that decides the weights but the seed. `hardware` is None under a step budget."""
    tracks = [registry.resolve_component("track", name) for name in protocol.train.tracks]
    sources = result.provenance.source_digest, registry.compute_source_digest(tracks)
    settings = get_training_settings(protocol)
    return compute_digest(result.model, sources, settings, data_digest, BENCHMARK_VERSION, hardware)


def list_protocol_files(registry: Registry, protocol: Protocol) -> list[Path]:
    """Return the plugin files that supply the protocol's reader, tracks and metrics."""
    components = list_protocol_components(protocol)
    return sorted({file for key in components for file in registry.list_plugin_files(*key)})


def list_protocol_components(protocol: Protocol) -> list[tuple[Kind, str]]:
    components = _list_scoring_components(protocol)
    if protocol.task == "segmentation":
        components.append(("reader", protocol.data.reader))
    return components + [("track", name) for name in protocol.train.tracks]


def _list_scoring_components(protocol: Protocol) -> list[tuple[Kind, str]]:
    if protocol.task == "recall":
        return []
    names: dict[Kind, tuple[str, ...]] = {"track": protocol.tracks, "metric": protocol.metrics}
    return [(kind, name) for kind in names for name in names[kind]]
