import torch

from fewbox_common.ops.threads import map_in_threads


def test_mapping_keeps_the_order_and_restores_the_thread_count():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    results = list(map_in_threads(lambda item: (item, torch.is_grad_enabled()), range(20)))
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert results == [(item, False) for item in range(20)] and after == 2
