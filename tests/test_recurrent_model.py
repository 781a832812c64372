import pytest
import torch

import osabench
from osabench import Dims, Memory, RecurrentModel
from osabench.training.optimizer import create_optimizer
from support import tiny


class RecordingMemory(Memory):
    """Its state counts the writes that are kept."""

    def __init__(self, dims):
        super().__init__(dims)
        self.calls = []

    def initial_state(self, batch, grid, device):
        return torch.zeros(batch)

    def read(self, state, query, context):
        self.calls.append(("read", state.item()))
        return query.new_ones(*query.shape[:2], self.dims.value)

    def write(self, state, key, value, context):
        self.calls.append(("write", state.item(), value))
        return state + 1


def create_network(model):
    return model.create_network(tiny.create_protocol(), 0, pretrained=False).eval()


@pytest.mark.parametrize(
    ("options", "state_shape", "resized_layers"),
    [
        ("key_dim=32", (256, 32), ("trunk.keys.",)),
        ("value_dim=64", (64, 64), ("trunk.values.", "trunk.fusion.recall", "trunk.fusion.embed")),
    ],
)
def test_widths_change_only_their_own_layers(registry, options, state_shape, resized_layers):
    default, resized = (
        create_network(registry.resolve_model(s)) for s in ("osa", f"osa:{options}")
    )
    assert resized(torch.rand(2, 1, 64, 64)).states[-1].shape == (1, *state_shape)
    assert resized.digest_initial_weights() == default.digest_initial_weights()
    expected = default.state_dict()
    for name, weight in resized.state_dict().items():
        assert torch.equal(weight, expected[name]) != name.startswith(
            (*resized_layers, "memory.S0")
        )


def test_create_memory_applies_the_widths():
    assert osabench.create_memory("kda:key_dim=16:value_dim=24").dims == Dims(16, 24, 128)
    with pytest.raises(osabench.InputError, match="multiple of 8"):
        osabench.create_memory("kda:key_dim=7")


def test_own_argument_replaces_the_shared_option():
    class OwnWidthMemory(RecordingMemory):
        def __init__(self, dims, key_dim: int = 3, read_order: str = "after"):
            super().__init__(dims)
            self.arguments = key_dim, read_order

    network = create_network(RecurrentModel("own", OwnWidthMemory, key_dim=5))
    assert (network.memory.arguments, network.memory.dims) == ((5, "after"), Dims())
    assert not network.reads_after_write


@torch.no_grad()
def test_read_after_write_sees_the_content_and_keeps_the_usual_state():
    frames = torch.rand(2, 1, 64, 64)
    before, after = (
        create_network(RecurrentModel("recording", RecordingMemory, read_order=order))
        for order in ("before", "after")
    )
    assert before(frames).states == after(frames).states
    calls = after.memory.calls
    assert [call[:2] for call in calls[3:]] == [("write", 1), ("read", 2), ("write", 1)]
    content = 0.5 * after.trunk.values(after.trunk.encoder(frames[1]).stride16).flatten(2).mT
    torch.testing.assert_close(calls[3][2], content)
    torch.testing.assert_close(calls[5][2], before.memory.calls[3][2])


def test_no_weight_decay_attribute_is_respected(registry):
    network = create_network(registry.resolve_model("gdkvm"))
    exempt, decayed = network.memory.alpha.weight, network.memory.beta.weight
    exempt._no_weight_decay = True
    initial_exempt, initial_decayed = exempt.clone(), decayed.clone()
    optimizer = create_optimizer(network, tiny.create_protocol().train, 1)
    exempt.grad, decayed.grad = torch.zeros_like(exempt), torch.zeros_like(decayed)
    optimizer.step()
    assert torch.equal(exempt, initial_exempt)
    assert decayed.norm() < initial_decayed.norm()
