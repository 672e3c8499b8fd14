"""Replaces SGLang's compiled kernels, so that its own PyTorch fallbacks run on any x86 CPU."""

import numpy as np
import torch


@torch.library.custom_op("sgl_kernel::murmur_hash32_cpu", mutates_args=())
def hash_columns(seeds: torch.Tensor, positions: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Return 32 uniform bits for each seed, position and column, which is all that seeded sampling needs."""
    rows = zip(seeds.tolist(), positions.tolist(), strict=True)
    bits = [np.random.default_rng(row).integers(2**32, size=len(columns)) for row in rows]
    return torch.from_numpy(np.stack(bits))


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def raise_not_implemented(*args, **kwargs):
        raise NotImplementedError(f"sgl_kernel.{name}")

    return raise_not_implemented
