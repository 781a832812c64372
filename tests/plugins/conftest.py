import pytest
import torch


@pytest.fixture
def assert_matches_reference():
    """Seed torch, and return an assertion on outputs and on their gradients."""
    torch.manual_seed(0)

    def assert_matches(outputs, expected_outputs, inputs, tolerance=1e-9):
        torch.testing.assert_close(outputs, expected_outputs, atol=tolerance, rtol=tolerance)
        cotangents = [torch.randn_like(output) for output in outputs]
        gradients, expected_gradients = (
            torch.autograd.grad(
                tensors, inputs, cotangents, retain_graph=True, materialize_grads=True
            )
            for tensors in (outputs, expected_outputs)
        )
        torch.testing.assert_close(gradients, expected_gradients, atol=tolerance, rtol=tolerance)

    return assert_matches
