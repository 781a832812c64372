"""The tables that describe a section's runs without ranking them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from osabench.report.averages import MODEL_COLUMN, average_records
from osabench.report.document import Column, Row, Table
from osabench.report.verdicts import join_names
from osabench.results.schema import Result
from osabench.results.sections import Section


def create_speed_tables(section: Section) -> list[Table]:
    columns = [
        MODEL_COLUMN,
        Column("Stream fps", "{stream_fps:.1f}", " ± {stream_fps_spread:.1f}"),
        Column("Clip fps", "{clip_fps:.1f}", " ± {clip_fps_spread:.1f}"),
        Column("p50 / p99 (ms)", "{latency_p50_ms:.1f} / {latency_p99_ms:.1f}"),
        Column("Memory step (µs)", "{memory_step_us:,.0f}"),
        Column("GFLOPs", "{gflops:.2f}"),
        Column("Params (M)", "{million_parameters:.2f}"),
        Column("Training", "{train_seconds:,.0f} s", ", {train_steps}"),
    ]
    tables = []
    groups = _group_runs(section, lambda r: r.speed and (str(r.speed.hardware), r.speed.mode))
    for (hardware, mode), models in groups:
        rows = []
        for model, runs in models.items():
            row = {"model": model, **average_records(r.speed for r in runs), "hardware": hardware}
            if train := average_records(r.train for r in runs if _is_trained_where_timed(r)):
                steps = f"{train['steps']:,.0f} steps" if train["steps"] else "no step budget"
                row |= {"train_seconds": train["seconds"], "train_steps": steps}
            rows.append(row | {"million_parameters": row["parameters"] / 1e6})
        notes = _describe_range(rows, "stream_fps", "Streaming speed", "fps")
        notes += _describe_training_time([run for runs in models.values() for run in runs])
        tables.append(Table(f"Speed ({hardware}; {mode})", columns, rows, notes))
    return tables


def create_memory_tables(section: Section) -> list[Table]:
    tables = []
    groups = _group_runs(
        section, lambda r: r.memory and (r.memory.kind.upper(), str(r.provenance.hardware))
    )
    for (kind, hardware), models in groups:
        rows = [
            {"model": model, "hardware": hardware} | average_records(run.memory for run in runs)
            for model, runs in models.items()
        ]
        columns = [
            MODEL_COLUMN,
            Column(f"Training peak {kind} (MB)", "{train_peak_mb:,.0f}"),
            Column("Training reserved (MB)", "{train_reserved_mb:,.0f}"),
            Column(f"Streaming peak {kind} (MB)", "{infer_peak_mb:,.0f}"),
            Column("Streaming reserved (MB)", "{infer_reserved_mb:,.0f}"),
            Column("State (bytes)", "{state_bytes:,.0f}"),
        ]
        notes = _describe_range(rows, "train_peak_mb", f"Peak {kind} in training", "MB")
        notes = notes or _describe_range(rows, "infer_peak_mb", f"Peak {kind} in streaming", "MB")
        if kind == "VRAM":
            notes.append(
                "Peak VRAM counts allocated tensors. Reserved memory adds the allocator's cache, "
                "and is what --max-vram caps."
            )
        if any(run.provenance.encoder_digest for runs in models.values() for run in runs):
            notes.append("Training peaks exclude the frozen encoder. Streaming peaks include it.")
        tables.append(Table(f"Memory ({kind}; {hardware})", columns, rows, notes))
    return tables


def create_spectrum_table(section: Section) -> Table:
    rows: list[Row] = [
        {"model": model} | means
        for model, runs in section.scored.items()
        if (means := average_records(run.spectrum for run in runs))
    ]
    columns = [
        MODEL_COLUMN,
        Column("ColR (%)", "{collapse_rate:.1f}"),
        Column("σ min/max", "{sv_ratio:.3g}"),
        Column("OrthE", "{orth_error:.3g}"),
        Column("MSV", "{sv_mean:.3g}"),
        Column("SVVar", "{sv_var:.3g}"),
        Column("Effective rank", "{effective_rank:.1f}"),
    ]
    note = "No state collapses: the least singular value never falls below 0.001."
    if collapsed := [row["model"] for row in rows if row["collapse_rate"] > 0]:
        others = "; the others never do" * (len(collapsed) < len(rows))
        note = f"The state collapses in some steps for {join_names(collapsed)}{others}."
    notes, measured = [note] if rows else [], {row["model"] for row in rows}
    absent = [m for m, runs in section.scored.items() if runs[0].accuracy and m not in measured]
    if absent := [model for model in absent if model not in section.external]:
        notes.append(
            f"No spectrum for {join_names(absent)}: `matrix` returns no matrix of the state."
        )
    return Table("Spectral stability", columns, rows or [{"model": m} for m in absent], notes)


def create_failure_table(section: Section) -> Table:
    rows = [
        {"model": model, "seed": run.seed, "status": run.status, "error": run.error}
        for model, runs in section.runs.items()
        for run in runs
        if run.status != "ok"
    ]
    columns = [MODEL_COLUMN, Column("Seed", "{seed}"), Column("Status", "{status}", text=True)]
    return Table("Runs without a score", [*columns, Column("Reason", "{error}", text=True)], rows)


def _group_runs(
    section: Section, get_key: Callable[[Result], Any]
) -> list[tuple[tuple[str, str], dict[str, list[Result]]]]:
    groups: dict[tuple[str, str], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for model, runs in section.runs.items():
        for run in runs:
            if key := get_key(run):
                groups[key][model].append(run)
    return sorted(groups.items())


def _is_trained_where_timed(run: Result) -> bool:
    origin = run.provenance
    return bool(run.speed and run.speed.hardware == origin.hardware and not origin.resumed_from)


def _describe_training_time(runs: list[Result]) -> list[str]:
    trainings, notes = [run.train for run in runs if run.train], []
    if seconds := max((train.shared_seconds or 0 for train in trainings), default=0):
        notes.append(
            f"Training times exclude the frozen encoder, which took {seconds:,.0f} s with its "
            "training features, once for all models. Speed is that of the whole network."
        )
    if eager := sorted({run.model for run in runs if run.provenance.training_mode == "eager"}):
        notes.append(f"Trained without a CUDA graph: {join_names(eager)}.")
    if any(train.is_single_threaded for train in trainings):
        notes.append("Each model was trained with one CPU thread.")
    return notes


def _describe_range(rows: list[Row], key: str, subject: str, unit: str) -> list[str]:
    """Costs are described and not tested, since their noise comes from the machine."""
    if not (known := sorted((row for row in rows if row.get(key)), key=lambda row: row[key])):
        return []
    low, high = (f"{row[key]:,.0f} {unit} ({row['model']})" for row in (known[0], known[-1]))
    return [f"{subject} ranges from {low} to {high}." if len(known) > 1 else f"{subject} is {low}."]
