import pytest
import torch
from torch import nn

from osabench.inference.folding import fold_batch_norms


class ConvNorm(nn.Module):
    def __init__(self, has_residual):
        super().__init__()
        self.has_residual = has_residual
        self.conv, self.norm = nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2)
        self.norm.running_mean += 5

    def forward(self, inputs):
        features = self.conv(inputs)
        return (self.norm(features) + features if self.has_residual else self.norm(features),)


@pytest.mark.parametrize(
    ("has_residual", "expected_type"), [(False, nn.Identity), (True, nn.BatchNorm2d)]
)
def test_norm_is_folded_unless_convolution_has_second_consumer(has_residual, expected_type):
    module = ConvNorm(has_residual).eval()
    example, inputs = torch.randn(2, 1, 1, 3, 3)
    expected = module(inputs)
    folded = fold_batch_norms(module, example)
    assert type(folded.norm) is expected_type
    torch.testing.assert_close(folded(inputs), expected)
