"""Choosing the device and the precision."""

import torch
from detectron2.config import CfgNode

from fewbox_common.errors import UserError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def resolve_device(cfg: CfgNode) -> None:
    """Replace "auto" in MODEL.DEVICE and MODEL.PRECISION with what suits this machine."""
    model = cfg.MODEL
    if model.DEVICE == "auto":
        model.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    if model.DEVICE != "cpu":
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if ("cuda:0" if model.DEVICE == "cuda" else model.DEVICE) not in gpus:
            choices = ", ".join(["cpu", *gpus])
            raise UserError(f"There is no device {model.DEVICE!r} here. Choose from: {choices}.")
    if model.PRECISION == "auto":
        reduced = "bf16" if model.DEVICE == "cpu" else "fp16"
        fallback = reduced if cfg.SOLVER.AMP.ENABLED else "fp32"
        model.PRECISION = "bf16" if _has_native_bf16(model.DEVICE) else fallback
    if model.PRECISION not in DTYPES:
        raise UserError(f"MODEL.PRECISION is one of auto, {', '.join(DTYPES)}.")
    if cfg.SOLVER.AMP.ENABLED and model.PRECISION == "fp32":
        raise UserError("SOLVER.AMP.ENABLED contradicts MODEL.PRECISION fp32. Remove either.")


def _has_native_bf16(device: str) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device != "cpu":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and torch.cpu._is_avx512_bf16_supported()


def enable_autocast(cfg: CfgNode) -> torch.autocast:
    device_type, precision = torch.device(cfg.MODEL.DEVICE).type, cfg.MODEL.PRECISION
    return torch.autocast(device_type, DTYPES[precision], enabled=precision != "fp32")
