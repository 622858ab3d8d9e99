import pytest
import torch

from lungcancerseg_training.methods.muon import Muon


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("inputs", "outputs", "side"), [(8, 16, 3), (8, 32, 1)])
def test_a_kernel_moves_as_torchs_muon_moves_a_matrix(inputs, outputs, side, layout):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(inputs, outputs, side).to(memory_format=layout)
    start = layer.weight.detach().flatten(1).clone()
    matrix, bias = torch.nn.Parameter(start.clone()), torch.nn.Parameter(layer.bias.detach().clone())
    optimisers = [
        Muon(layer.parameters()),
        torch.optim.Muon([matrix], weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([bias], weight_decay=0),
    ]
    for _ in range(3):
        layer.weight.grad, layer.bias.grad = torch.randn_like(layer.weight), torch.randn_like(bias)
        matrix.grad, bias.grad = layer.weight.grad.flatten(1).clone(), layer.bias.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (layer.weight.flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm()
    assert torch.equal(layer.bias, bias)


def test_a_resumed_optimiser_goes_on_as_an_unbroken_one():
    def trained(resume):
        torch.manual_seed(0)
        layer = torch.nn.Conv2d(8, 8, 3)
        optimiser = Muon(layer.parameters())
        for _ in range(3):
            if resume:
                saved, optimiser = optimiser.state_dict(), Muon(layer.parameters())
                optimiser.load_state_dict(saved)
            optimiser.zero_grad()
            layer(torch.randn(2, 8, 5, 5)).square().mean().backward()
            optimiser.step()
        return layer.weight

    assert torch.equal(trained(resume=True), trained(resume=False))
