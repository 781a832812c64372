import pytest
import torch

from osabench import Memory, RecurrentModel
from support import tiny


class CountingMemory(Memory):
    """The state is the number of writes, and the loss is its square."""

    def initial_state(self, batch, grid, device):
        return torch.zeros(batch, device=device)

    def read(self, state, query, context):
        return state[:, None, None].expand(-1, query.shape[1], self.dims.value)

    def write(self, state, key, value, context):
        return state + 1

    def loss(self, state, key, value, context):
        return state.square().mean()


@pytest.fixture
def network():
    model = RecurrentModel("counting", CountingMemory)
    return model.create_network(tiny.create_protocol(), 0, pretrained=False)


def test_memory_loss_is_mean_over_states_before_write_and_only_in_training(network):
    frames = torch.rand(3, 2, 64, 64)
    output = network.train()(frames)
    assert torch.stack(output.states).tolist() == [[1, 1], [2, 2], [3, 3]]
    assert output.memory_loss == pytest.approx((0 + 1 + 4) / 3)
    assert network.eval()(frames).memory_loss is None


def test_output_indices_select_time_major_rows(network):
    frames = torch.rand(3, 2, 64, 64)
    actual = network.eval()(frames, output_indices=torch.tensor([1, 5]))
    # Rows 1 and 5 are frames 0 and 2 of clip 1.
    expected = network(frames[:, 1:])
    torch.testing.assert_close(actual.logits, expected.logits[::2], atol=1e-4, rtol=0)
    torch.testing.assert_close(actual.coarse_logits, expected.coarse_logits[::2], atol=1e-4, rtol=0)
