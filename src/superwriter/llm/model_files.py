"""Finds a served model's files on this machine, and counts its parameters."""

import math
import os
from pathlib import Path

from superwriter.errors import UserError

# Quantised checkpoints pack 4-bit weights into these types.
_WEIGHTS_PER_ELEMENT = {"I32": 8, "U8": 2}


def find_model_directory(name: str) -> Path | None:
    """Return the directory of the path or hub name `name`, if it is already on this machine."""
    if os.path.isfile(f"{name}/config.json"):  # noqa: PTH113 - Path.is_file raises on a name that is no path.
        return Path(name)
    if name.count("/") != 1 or name.startswith("/"):
        return None
    from huggingface_hub import try_to_load_from_cache  # Slow to import.

    try:
        config_file = try_to_load_from_cache(name, "config.json")
    except ValueError:
        return None
    return Path(config_file).parent if isinstance(config_file, str) else None


def count_parameters(model_directory: Path) -> int | None:
    """Return the number of weights in the directory's safetensors files, or None if it has none."""
    from safetensors import SafetensorError, safe_open

    parameter_count = 0
    for file in model_directory.glob("*.safetensors"):
        try:
            with safe_open(file, "numpy") as weights:
                for tensor in map(weights.get_slice, weights.keys()):
                    packing = _WEIGHTS_PER_ELEMENT.get(tensor.get_dtype(), 1)
                    parameter_count += packing * math.prod(tensor.get_shape())
        except SafetensorError as error:
            raise UserError(f"{file}: not a readable weights file ({error})") from None
    return parameter_count or None
