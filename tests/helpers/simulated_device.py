"""A stand-in for a GPU: tensors that report the device "meta" but hold real values.

As with CUDA, an operator refuses CPU tensors beside them, and the code takes its non-CPU branches.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
# These operators make the host wait for a GPU.
SYNCHRONISING = {"_local_scalar_dense", "is_nonzero", "nonzero", "_unique2", "nms", "masked_select"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        tensor.host_values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise AssertionError("a DeviceTensor was used outside simulate_device()")

    def tolist(self):
        return self.cpu().tolist()


class DeviceMode(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.synchronisations = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name, kwargs = operator.overloadpacket.__name__, dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        is_on_device = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
        if is_on_device:  # an index that is a Python list would become a tensor without values
            assert not any(type(tensor) is torch.Tensor and tensor.is_meta for tensor in tensors)
            self._check_operands(name, args, tensors)
        target = kwargs.get("device")
        self.synchronisations[name] += is_on_device and target == torch.device("cpu")
        if target is not None:
            is_on_device, kwargs["device"] = target == DEVICE, torch.device("cpu")
        unwrapped = tree_map_only(DeviceTensor, lambda x: x.host_values, (args, kwargs))
        result = operator(*unwrapped[0], **unwrapped[1])
        if name.endswith("_") and torch.is_tensor(result):
            return args[0]
        return tree_map_only(torch.Tensor, DeviceTensor, result) if is_on_device else result

    def _check_operands(self, name, args, tensors):
        indices = [index for index in args[1] if index is not None] if name in INDEXING else []
        has_mask = any(index.dtype == torch.bool for index in indices)
        self.synchronisations[name] += name in SYNCHRONISING or has_mask
        allowed = indices if indices and isinstance(args[0], DeviceTensor) else []
        on_host = [t for t in tensors if not isinstance(t, DeviceTensor) and t.dim()]
        if name != "copy_" and any(all(t is not index for index in allowed) for t in on_host):
            raise RuntimeError(f"{name} got tensors on two devices")


@contextmanager
def simulate_device():
    """Yield a counter of synchronisations by operator. Autocast and threads are off."""

    def create_tensor(data, *, device=None, create=torch.tensor, **options):
        return create(data, **options).to(device or "cpu")

    def create_like(self, data, dtype=None):
        return create_tensor(data, dtype=dtype or self.dtype, device=self.device)

    with (
        mock.patch("torch.tensor", create_tensor),
        mock.patch("torch.autocast", lambda *_, **__: nullcontext()),
        mock.patch("torch.is_autocast_enabled", lambda *_: False),
        mock.patch.object(DeviceTensor, "new_tensor", create_like),
        mock.patch("fewbox_common.engine.features.map_in_threads", map_in_this_thread),
        DeviceMode() as mode,
    ):
        yield mode.synchronisations


def map_in_this_thread(function, items, _):
    yield from map(torch.no_grad()(function), items)
