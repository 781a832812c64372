import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn.functional import conv2d

from osabench.export.convolutions import measure_convolutions
from osabench.export.equalization import equalize_channels
from osabench.export.quantization import quantize_model
from osabench.export.rounding import round_weights
from osabench.export.runtime import OnnxStep

NAMES = [f"enhancer/{name}" for name in "abcd"]


def round_by_least_squares(row, gram, max_level):
    """Round one weight at a time, and solve again for all that are not yet rounded."""
    H = gram + 1e-3 * gram.diagonal().mean() * np.eye(len(row))
    scale, result = abs(row).max() / max_level, row.copy()
    for end in range(1, len(row) + 1):
        source = row if end - 1 == abs(row).argmax() else result
        result[end - 1] = np.clip(np.round(source[end - 1] / scale), -max_level, max_level) * scale
        errors = (result - row)[:end]
        result[end:] = row[end:] - np.linalg.solve(H[end:, end:], H[end:, :end] @ errors)
    return result


@pytest.mark.parametrize("input_count", [1, 9, 150])
def test_rounding_matches_sequential_least_squares(input_count):
    rng = np.random.default_rng(input_count)
    weight, X = rng.normal(size=(3, input_count)), 3 + rng.normal(size=(400, input_count))
    rounded = round_weights(torch.tensor(weight), torch.tensor(X.T @ X), 7)
    np.testing.assert_allclose(rounded, [round_by_least_squares(w, X.T @ X, 7) for w in weight])


def test_rounding_accepts_zero_weights_and_inputs():
    assert not round_weights(torch.zeros(2, 3), torch.zeros(3, 3), 64).any()


def create_model():
    """a, ReLU, pooling, b, ReLU, c, ReLU, and then both d and a skip connection."""
    rng, parameters = np.random.default_rng(0), {"axes": np.array([1])}
    nodes = [
        helper.make_node("Cast", ["frame"], ["float"], to=TensorProto.FLOAT),
        helper.make_node("Unsqueeze", ["float", "axes"], ["input"]),
    ]
    for name, source in zip("abcd", ["input", "pooled", "b+", "c+"], strict=True):
        weight = abs(rng.normal(size=(4, 1 if name == "a" else 4, 3, 3)))
        parameters[f"{name}.w"] = np.float32(weight * np.reshape([1, 2, 4, 8], (4, 1, 1, 1)) / 100)
        parameters[f"{name}.b"] = np.float32(rng.normal(size=4))
        inputs = [source, f"{name}.w", f"{name}.b"]
        nodes += [
            helper.make_node("Conv", inputs, [name], f"enhancer/{name}", pads=[1] * 4),
            helper.make_node("Relu", [name], [f"{name}+"], f"enhancer/{name}+"),
        ]
    nodes.insert(4, helper.make_node("MaxPool", ["a+"], ["pooled"], kernel_shape=[2, 2]))
    nodes.append(helper.make_node("Add", ["c+", "d+"], ["scores"]))
    graph = helper.make_graph(
        nodes,
        "step",
        [helper.make_tensor_value_info("frame", TensorProto.UINT8, [1, 8, 8])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 4, 7, 7])],
        [numpy_helper.from_array(value, name) for name, value in parameters.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    return model, rng.integers(0, 256, (8, 8, 8), np.uint8)


def run_model(model, frames):
    return np.stack([y for _, y in OnnxStep(model.SerializeToString(), {}).run_stream(frames)])


def test_gram_matrix_gives_the_energy_of_the_output():
    model, frames = create_model()
    [layer] = measure_convolutions(model, {}, NAMES[:1], [{"frame": f[None]} for f in frames])
    output = conv2d(torch.tensor(frames[:, None]).float(), layer.weight, padding=1)
    weight = layer.weight.flatten(1)
    torch.testing.assert_close(
        (weight @ layer.gram @ weight.T).diag(), output.square().sum((0, 2, 3)), rtol=1e-4, atol=0
    )


def test_equalization_keeps_outputs_and_skips_branches():
    model, frames = create_model()
    expected, samples = run_model(model, frames), [{"frame": frame[None]} for frame in frames]
    equalize_channels(model.graph, layers := measure_convolutions(model, {}, NAMES, samples))
    for layer in layers:
        layer.store_parameters(model.graph)
    np.testing.assert_allclose(run_model(model, frames), expected, rtol=1e-4)
    measured = measure_convolutions(model, {}, NAMES, samples)
    ratios = [float(layer.input_maxima.max() / layer.input_maxima.min()) for layer in measured]
    assert ratios[1:3] == pytest.approx([1, 1], abs=1e-4)
    assert ratios[3] > 2
    for layer, expected_layer in zip(layers, measured, strict=True):
        torch.testing.assert_close(layer.gram, expected_layer.gram, rtol=1e-4, atol=0)


def test_quantizer_stores_the_rounded_weights_exactly():
    model, frames = create_model()
    quantized = quantize_model(model, {}, [frames])
    tensors = [*model.graph.initializer, *quantized.graph.initializer]
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    for name in (f"{name}/input1" for name in NAMES):
        stored = arrays[f"{name}_quantized"] * arrays[f"{name}_scale"][:, None, None, None]
        np.testing.assert_allclose(stored, arrays[name], rtol=1e-4)


def test_quantizer_prints_nothing(capfd):
    model, frames = create_model()
    quantize_model(model, {}, [frames])
    assert capfd.readouterr() == ("", "")
