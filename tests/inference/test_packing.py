from types import SimpleNamespace

import pytest
import torch

from osabench.inference import packing
from osabench.utils.devices import has_onednn, select_precision
from support import tiny

pytestmark = pytest.mark.skipif(not has_onednn("float32", tiny.CPU), reason="requires oneDNN")


@pytest.fixture(autouse=True)
def uncached_self_test():
    packing.can_pack.cache_clear()
    yield
    packing.can_pack.cache_clear()


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_installed_operators_pass_self_test(precision):
    assert packing.can_pack(getattr(torch, select_precision(precision, tiny.CPU)))


@pytest.mark.parametrize(
    "operators",
    [
        SimpleNamespace(),
        SimpleNamespace(
            _convolution_pointwise=torch.ops.mkldnn._convolution_pointwise,
            _reorder_convolution_weight=lambda weight, *options: weight.flip(0),
        ),
    ],
    ids=["removed", "changed"],
)
def test_inference_survives_changed_operators(registry, monkeypatch, caplog, operators):
    model, frames = registry.resolve_model("baseline"), tiny.load_clips("test")[0].frames[:2]
    *_, expected = model.create_untrained(tiny.create_protocol(), tiny.CPU).stream_frames(frames)
    packing.can_pack.cache_clear()
    monkeypatch.setattr(packing, "onednn", operators)
    *_, actual = model.create_untrained(tiny.create_protocol(), tiny.CPU).stream_frames(frames)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    assert "without oneDNN" in caplog.text
