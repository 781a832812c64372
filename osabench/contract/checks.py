"""The checks that a memory and an enhancer must pass. Each raises CheckError on failure."""

from collections.abc import Callable
from itertools import chain

import torch

from osabench.contract.assertions import (
    CheckError,
    are_tensors_close,
    are_tensors_finite,
    format_value,
    is_float32,
    require_gradients,
    require_valid_state,
)
from osabench.contract.probe import DEFAULT_GRID, Frame, Probe, perturb_parameters
from osabench.contract.snapshot import snapshot_attributes
from osabench.core.memory import clone_tensors, get_state_tensors

LONG_CLIP_FRAME_COUNT = 2000


def check_shapes(probe: Probe, grid: tuple[int, int] = DEFAULT_GRID, batch_size: int = 2) -> None:
    memory, state = probe.memory, probe.create_state(batch_size, grid)
    require_valid_state(state, "initial_state")
    ranks = [tensor.ndim for tensor in get_state_tensors(state)]
    for frame in probe.draw_frames(2, batch_size, grid):
        readout = memory.read(state, frame.key, frame.context)
        if not is_float32(readout) or readout.shape != frame.value.shape:
            raise CheckError(
                f"read returned {format_value(readout)}. It must return one float32 value per "
                f"query: [B, N, Cv], here {list(frame.value.shape)}."
            )
        loss = memory.loss(state, *frame)
        if loss is not None and not (is_float32(loss) and loss.ndim == 0):
            raise CheckError(f"loss returned {format_value(loss)}. Return None or a scalar tensor.")
        for name, scalars in memory.compute_diagnostics(state, *frame).items():
            if not (
                isinstance(name, str) and is_float32(scalars) and scalars.shape == (batch_size,)
            ):
                raise CheckError(
                    f"compute_diagnostics returned {format_value(scalars)} for {name!r}. Return "
                    f"one float32 value per clip under each name: [B], here [{batch_size}]."
                )
        previous_state, state = state, memory.write(state, *frame)
        require_valid_state(state, "write")
        if [tensor.ndim for tensor in get_state_tensors(state)] != ranks:
            raise CheckError(
                f"write received the state {format_value(previous_state)} and returned "
                f"{format_value(state)}. Return the same number of tensors, with the same shapes."
            )
        matrix = memory.matrix(state)
        if matrix is not None and not (matrix.ndim in (3, 4) and len(matrix) == batch_size):
            raise CheckError(
                f"matrix returned {format_value(matrix)}. Return None, [B, rows, columns] or "
                "[B, heads, rows, columns]."
            )


def check_fixed_size(probe: Probe) -> None:
    state = probe.create_state()
    initial_shape = format_value(state)
    for frame_number, frame in enumerate(probe.draw_frames(12), 1):
        state = probe.memory.write(state, *frame)
        if (shape := format_value(state)) != initial_shape:
            raise CheckError(
                f"The state changed from {initial_shape} to {shape} at frame {frame_number}. "
                "Allocate its full size in initial_state, and make write replace, not append."
            )


def check_no_mutation(probe: Probe) -> None:
    state = probe.create_state()
    for frame in probe.draw_frames(3):
        for method_name in ("read", "loss", "compute_diagnostics", "write"):
            originals = {"state": state, **frame._asdict()}
            if method_name == "read":
                originals = {"state": state, "query": frame.key, "context": frame.context}
            arguments = {name: clone_tensors(original) for name, original in originals.items()}
            output = getattr(probe.memory, method_name)(*arguments.values())
            for name, original in originals.items():
                expected, actual = get_state_tensors(original), get_state_tensors(arguments[name])
                if not are_tensors_close(expected, actual, tolerance=0):
                    raise CheckError(
                        f"{method_name} changed its {name} in place. Create a new tensor: "
                        "x = x + y, not x += y, x.add_(y) or x[i] = y."
                    )
        state = output


def check_no_external_state(probe: Probe) -> None:
    hint = "Data that must persist across frames belongs in the state, which can be a tuple."
    first_frame, second_frame, *other_frames = probe.draw_frames(6)
    for is_training in (False, True):
        probe.memory.train(is_training)
        state, other_state = probe.run_clip([first_frame]).state, probe.create_state()
        expected = probe.run_clip([second_frame], state).outputs
        before = snapshot_attributes(probe.memory)
        probe.run_clip(other_frames, other_state)
        after = snapshot_attributes(probe.memory)
        changed_names = [name for name in after if before.get(name) != after[name]]
        if changed_names and not is_training:
            raise CheckError(f"{', '.join(changed_names)} changed between frames. {hint}")
        if not are_tensors_close(probe.run_clip([second_frame], state).outputs, expected):
            raise CheckError(
                "The same state and frame gave a different output after other frames were "
                f"processed, so an attribute, buffer or global stores data from them. {hint}"
            )


def check_batch_independence(probe: Probe) -> None:
    clip, other_clip = (probe.draw_frames(3, batch_size=3, seed=seed) for seed in (0, 1))
    # Both batches have the same sample at index 1, and different samples at 0 and 2.
    mask = torch.tensor([0.0, 1, 0])[:, None, None]
    mixed_clip = [
        Frame(*(mask * tensor + (1 - mask) * other for tensor, other in zip(*pair, strict=True)))
        for pair in zip(clip, other_clip, strict=True)
    ]
    for is_training in (False, True):
        probe.memory.train(is_training)
        expected = [readout[1] for readout in probe.run_clip(clip).readouts]
        actual = [readout[1] for readout in probe.run_clip(mixed_clip).readouts]
        if not are_tensors_close(expected, actual):
            raise CheckError(
                "A clip's output depends on the other clips in its batch. Look for a mean, sum or "
                "norm without dim=, a reshape across dimension 0, or batch norm (use layer norm)."
            )


def check_determinism(probe: Probe) -> None:
    clip = probe.draw_frames(3)
    expected, actual = (probe.run_clip(clip, seed=seed).outputs for seed in (1, 2))
    if not are_tensors_close(expected, actual):
        raise CheckError(
            "In eval mode, the same clip gave two different outputs. Use dropout and noise only "
            "when self.training, and draw a random initial state once, in __init__, as a buffer."
        )


def check_long_clip(probe: Probe) -> None:
    state, clip = probe.create_state(1), probe.draw_frames(20, batch_size=1)
    for frame_count in range(len(clip), LONG_CLIP_FRAME_COUNT + 1, len(clip)):
        result = probe.run_clip(clip, state)
        state = result.state
        if not are_tensors_finite(result.outputs):
            raise CheckError(
                f"Values became non-finite within {frame_count} frames. Bound the state's norm in "
                "write: use gates below 1, and divide sums by the number of tokens."
            )


def check_constant_frames(probe: Probe) -> None:
    [frame] = probe.draw_frames(1, grid=(8, 8))
    zero_frame = Frame(*map(torch.zeros_like, frame))
    constant_frame = Frame(*(tensor[:, :1].expand_as(tensor).clone() for tensor in frame))
    for description, frame in (("all zero", zero_frame), ("all identical", constant_frame)):
        result = probe.run_clip([frame] * 40, probe.create_state(grid=(8, 8)))
        if not are_tensors_finite(result.outputs):
            raise CheckError(
                f"Values were not finite when a frame's tokens were {description}, as in a black "
                "or shadowed frame. Add an epsilon to each division, root, logarithm and inverse, "
                "and divide sums by the number of tokens."
            )


def check_gradients(probe: Probe) -> None:
    perturb_parameters(probe.memory.train())
    clip = probe.draw_frames(10)
    with torch.enable_grad():
        inputs = [tensor.requires_grad_() for tensor in chain(*clip)]
        result = probe.run_clip(clip)
        require_gradients(probe.memory, [*result.readouts, *result.losses], inputs)


def check_grid_sizes(probe: Probe) -> None:
    for batch_size, grid in [(1, (2, 2)), (3, (3, 5)), (1, (7, 4)), (2, (16, 16))]:
        hint = (
            f"This occurred with batch={batch_size} and grid={grid}. Take sizes from `batch` and "
            "`grid` in initial_state, and from the tensors' shapes elsewhere."
        )
        try:
            check_shapes(probe, grid, batch_size)
        except CheckError as error:
            raise CheckError(f"{error} {hint}") from error
        except Exception as error:
            error.add_note(hint)
            raise


def check_serialization(probe: Probe) -> None:
    perturb_parameters(probe.memory)
    reloaded, clip = probe.create_reloaded_copy(), probe.draw_frames(3)
    if not are_tensors_close(probe.run_clip(clip).outputs, reloaded.run_clip(clip).outputs):
        raise CheckError(
            "A saved and loaded copy gave a different output. A randomly initialised value is "
            "missing from state_dict(): use nn.Parameter, register_buffer or nn.ModuleList for it."
        )


def check_enhancer(probe: Probe) -> None:
    enhancer = probe.enhancer
    perturb_parameters(enhancer)
    features = torch.randn(3, 5, 4, probe.dims.context).permute(0, 3, 1, 2)
    inputs = features.clone()
    outputs = enhancer(inputs)
    expected_shapes = [features.shape] * 2
    if not isinstance(outputs, tuple) or [output.shape for output in outputs] != expected_shapes:
        raise CheckError(
            f"The enhancer returned {format_value(outputs)}, not two tensors of its input's shape."
        )
    if not are_tensors_close([inputs], [features], tolerance=0):
        raise CheckError("The enhancer changed its input in place. Create a new tensor.")
    per_frame = [enhancer(frame.clone()) for frame in features.split(1)]
    if not are_tensors_close(outputs, list(map(torch.cat, zip(*per_frame, strict=True)))):
        raise CheckError(
            "In eval mode, the enhancer's output for a frame depends on other frames or is random. "
            "Dimension 0 indexes frames, and only the memory may pass information between them."
        )
    if not are_tensors_close(outputs, probe.create_reloaded_copy().enhancer(inputs)):
        raise CheckError("The enhancer's output changed on reload. Put all values in state_dict().")
    if not are_tensors_finite(enhancer(torch.zeros_like(features))):
        raise CheckError("The enhancer's output is not finite for all-zero input. Add an epsilon.")
    with torch.enable_grad():
        require_gradients(enhancer, enhancer.train()(inputs.requires_grad_() + 0), [inputs])


CHECKS: dict[str, Callable[[Probe], None]] = {
    "shapes": check_shapes,
    "fixed size": check_fixed_size,
    "no change in place": check_no_mutation,
    "nothing outside the state": check_no_external_state,
    "clips stay apart": check_batch_independence,
    "repeatable": check_determinism,
    "finite over 2,000 frames": check_long_clip,
    "finite on flat frames": check_constant_frames,
    "gradients": check_gradients,
    "any grid": check_grid_sizes,
    "save and load": check_serialization,
    "enhancer": check_enhancer,
}
