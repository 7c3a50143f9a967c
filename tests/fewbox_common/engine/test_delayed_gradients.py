import torch

from fewbox_common.engine.delayed_gradients import delay_gradients


def test_a_delayed_gradient_is_taken_at_extrapolated_weights():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    optimizer, weights = torch.optim.SGD(model.parameters(), lr=0.125), []
    with delay_gradients(model, {}) as wrapper:
        for _ in range(5):
            wrapper.exchange_gradients(
                wrapper(torch.ones(1, requires_grad=True)).square().sum() / 2
            )
            optimizer.step()
            weights.append(model.weight.item())
    # The gradient of w * w / 2 is w, here taken at 1, 1, 7/8 - 3/8 and 6/8 - 3/8.
    assert weights == [1, 7 / 8, 6 / 8, 6 / 8 - 4 / 64, 6 / 8 - 4 / 64 - 3 / 64]
