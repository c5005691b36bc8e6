"""Rewrites a Granite 4 model that has only attention layers as the Llama that it equals.

mistral.rs runs Granite 4 only with Mamba layers. Without them it differs from Llama in four multipliers,
which fold into the weights, and in keeping two matrices as one.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  teaches numpy bfloat16
import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

Config = dict[str, Any]
LOCK_SECONDS = 600


def runnable(folder: Path) -> Path:
    """The folder that the engine should load: this one, or its rewritten copy in Hugging Face's cache."""
    config = json.loads((folder / "config.json").read_bytes())
    if not _is_plain_granite(config):
        return folder
    files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])
    version = repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    copy = cached_assets_path("presetd", "granite", hashlib.sha256(bytes(folder)).hexdigest()[:16])
    marker = copy / "source.txt"
    with FileLock(copy.with_suffix(".lock"), timeout=LOCK_SECONDS):
        if not marker.is_file() or marker.read_text() != version:
            shutil.rmtree(copy)
            copy.mkdir()
            _rewrite(files, config, copy)
            marker.write_text(version)  # last, so that an interrupted copy is made again
    return copy


def _is_plain_granite(config: Config) -> bool:
    return (
        config.get("model_type") == "granitemoehybrid"
        and set(config.get("layer_types") or ()) == {"attention"}
        and config.get("position_embedding_type") == "rope"
        and not config.get("num_local_experts")
    )


def _rewrite(files: list[Path], config: Config, copy: Path) -> None:
    for file in files:
        if file.suffix == ".safetensors":
            tensors = load_file(file)
            renamed = (pair for name in list(tensors) for pair in _as_llama(name, tensors.pop(name), config))
            save_file(dict(renamed), copy / file.name)
        elif not file.name.endswith(".index.json"):
            shutil.copyfile(file, copy / file.name)
    llama = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "intermediate_size": config["shared_intermediate_size"],
        "rms_norm_eps": config["rms_norm_eps"] / config["embedding_multiplier"] ** 2,
    }
    (copy / "config.json").write_text(json.dumps(config | llama))


def _as_llama(name: str, weights: NDArray[Any], config: Config) -> Iterator[tuple[str, NDArray[Any]]]:
    if "shared_mlp.input_linear" in name:
        for part, half in zip(("gate", "up"), np.split(weights, 2), strict=True):
            yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        return
    name = name.replace("shared_mlp.output_linear", "mlp.down_proj")
    # The embedding is also the output layer, so it stays as it is, and all that is added to it shrinks.
    added = config["residual_multiplier"] / config["embedding_multiplier"]
    head_size = config["hidden_size"] / config["num_attention_heads"]
    factors = {
        "o_proj": added,
        "down_proj": added,
        "q_proj": config["attention_multiplier"] * head_size**0.5,
        "norm": 1 / config["logits_scaling"],
    }
    factor = factors.get(name.split(".")[-2])
    yield name, weights if factor is None else (weights.astype(np.float32) * factor).astype(weights.dtype)
