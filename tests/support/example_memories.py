"""Three memories whose states differ in structure from the built-in ones, to test the interface."""

import torch
from torch import nn
from torch.func import grad
from torch.nn import functional as F

from osabench import Memory, RecurrentModel, hookimpl


class MultiHeadDeltaNet(Memory):
    def __init__(self, dims, head_count=4):
        super().__init__(dims)
        self.head_count = head_count
        self.gates = nn.Linear(dims.context, 2 * head_count)
        self.output_gate = nn.Linear(dims.context, dims.value)

    def split_heads(self, tokens):
        return tokens.unflatten(2, (self.head_count, -1)).transpose(1, 2)

    def initial_state(self, batch, grid, device):
        rows, columns = self.dims.value // self.head_count, self.dims.key // self.head_count
        return torch.zeros(batch, self.head_count, rows, columns, device=device)

    def read(self, state, query, context):
        readout = (self.split_heads(query) @ state.mT).transpose(1, 2).flatten(2)
        return readout * F.silu(self.output_gate(context))

    def write(self, state, key, value, context):
        alpha, beta = self.split_heads(self.gates(context).sigmoid()).split(1, -1)
        key, state = self.split_heads(key), alpha.mean(2, keepdim=True) * state
        residual = self.split_heads(value) - key @ state.mT
        return state + (beta * residual).mT @ key / key.shape[2]

    def matrix(self, state):
        return state


class ConvLSTM(Memory):
    def __init__(self, dims, channels=16):
        super().__init__(dims)
        self.channels = channels
        self.gates = nn.Conv2d(dims.value + channels, 4 * channels, 3, padding=1)
        self.projection = nn.Linear(channels, dims.value)

    def initial_state(self, batch, grid, device):
        return tuple(torch.zeros(batch, self.channels, *grid, device=device) for _ in range(2))

    def read(self, state, query, context):
        return self.projection(state[0].flatten(2).mT)

    def write(self, state, key, value, context):
        hidden, cell = state
        feature_map = value.mT.unflatten(2, hidden.shape[2:])
        i, f, o, g = self.gates(torch.cat([feature_map, hidden], 1)).chunk(4, 1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        return o.sigmoid() * cell.tanh(), cell


class TestTimeMLP(Memory):
    """The state is an MLP's weights, and a write is a step of gradient descent."""

    def __init__(self, dims, hidden_size=16):
        super().__init__(dims)
        self.input_weight = nn.Parameter(torch.randn(dims.key, hidden_size))
        self.output_weight = nn.Parameter(0.1 * torch.randn(hidden_size, dims.value))

    def initial_state(self, batch, grid, device):
        return self.input_weight.expand(batch, -1, -1), self.output_weight.expand(batch, -1, -1)

    def read(self, state, query, context):
        return (query @ state[0]).tanh() @ state[1]

    def compute_error(self, state, key, value):
        return (self.read(state, key, None) - value).square().mean((1, 2))

    def write(self, state, key, value, context):
        gradients = grad(lambda weights: self.compute_error(weights, key, value).sum())(state)
        return tuple(weight - gradient for weight, gradient in zip(state, gradients, strict=True))

    def loss(self, state, key, value, context):
        return 0.1 * self.compute_error(state, key, value).mean()


@hookimpl
def osabench_models():
    memories = {"heads": MultiHeadDeltaNet, "convlstm": ConvLSTM, "ttt": TestTimeMLP}
    return [RecurrentModel(name, memory=memory) for name, memory in memories.items()]
