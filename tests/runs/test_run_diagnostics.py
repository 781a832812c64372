import shutil

import numpy as np
import pytest
import torch

import osabench
from osabench.runs.directory import RunDirectory
from osabench.runs.training_record import load_training_record
from support import tiny


def test_trace_has_states_reads_and_diagnostics_and_fires_hooks(comparison):
    run, frames = osabench.load(comparison.runs[0].path), tiny.load_clips("val")[0].frames[:3]
    layer, outputs = next(run.memory.children()), []
    layer.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    trace = run.trace_memory(frames)
    assert len(outputs) >= 3
    expected = [segmented.state for segmented in run.segmenter.stream_frames(frames)]
    torch.testing.assert_close(trace.states, expected, atol=1e-3, rtol=0)
    assert trace.reads.shape == (3, 16, 256)
    # A unit query reads a unit vector from a state with orthonormal columns.
    torch.testing.assert_close(trace.reads.norm(dim=-1), torch.ones(3, 16), atol=0.05, rtol=0)
    assert {values.shape for values in trace.diagnostics.values()} == {(3,)}
    with pytest.raises(osabench.InputError, match="uint8"):
        run.trace_memory(frames / 255)


def test_save_masks_scores_finished_run_again_without_training(comparison, tmp_path, no_report):
    finished = comparison.runs[0]
    shutil.copytree(finished.path.parents[1], tmp_path, dirs_exist_ok=True)
    [run] = tiny.run_models("osa", tmp_path, save_masks=True).runs
    assert not (finished.path / "masks.npz").exists()
    assert run.result.train.seconds == finished.result.train.seconds
    assert run.result.patients == finished.result.patients
    clip = tiny.load_clips("test")[0]
    mask = np.load(run.path / "masks.npz")[f"clear/{clip.id}/{clip.source_numbers[0]}"]
    assert osabench.metrics.dice(mask, clip.masks[0]) == run.cases["dice"][0]
    assert (run.path / "masks.npz").stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_tensorboard_log_has_losses_and_score(tmp_path, no_report):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    [run] = tiny.run_models("baseline", tmp_path, tensorboard=True).runs
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    losses = load_training_record(RunDirectory(run.path)).losses
    assert [event.value for event in events.Scalars("loss/train")] == pytest.approx(losses)
    logged = [(event.step, event.value) for event in events.Scalars("loss/validation")]
    np.testing.assert_allclose(logged, run.result.curves["validation_loss"], 1e-4)
    assert events.Scalars("test/score")[0].value == pytest.approx(run.result.score)
