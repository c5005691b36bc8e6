"""Granite 4 without Mamba layers, rewritten as a Llama."""

import json
from functools import partial

import pytest

from tests.support.models import need_engine

CONFIG = {
    "model_type": "granitemoehybrid",
    "layer_types": ["attention"],
    "position_embedding_type": "rope",
    "hidden_size": 8,
    "num_attention_heads": 2,
    "shared_intermediate_size": 2,
    "rms_norm_eps": 0.16,
    "embedding_multiplier": 4,
    "residual_multiplier": 2,
    "attention_multiplier": 1.5,
    "logits_scaling": 8,
}
WEIGHTS = {
    "embed_tokens": [1],
    "norm": [1],
    "0.input_layernorm": [1],
    "0.self_attn.q_proj": [1],
    "0.self_attn.o_proj": [1],
    "0.shared_mlp.input_linear": [1, 2, 3, 4],
    "0.shared_mlp.output_linear": [1],
}


@pytest.fixture
def rewrite(tmp_path, monkeypatch):
    need_engine()
    import numpy as np
    from huggingface_hub import cached_assets_path
    from safetensors.numpy import load_file, save_file

    from presetd.providers.local import granite

    monkeypatch.setattr(
        granite, "cached_assets_path", partial(cached_assets_path, assets_dir=tmp_path / "assets")
    )

    def rewritten(config=CONFIG, weights=WEIGHTS):
        (tmp_path / "config.json").write_text(json.dumps(config))
        tensors = {f"{name}.weight": np.array(values, "bfloat16") for name, values in weights.items()}
        save_file(tensors, tmp_path / "model.safetensors")
        folder = granite.runnable(tmp_path)
        loaded = load_file(folder / "model.safetensors")
        return folder, {name.removesuffix(".weight"): list(values) for name, values in loaded.items()}

    return rewritten


def test_the_multipliers_are_folded_into_the_weights(rewrite, tmp_path):
    folder, weights = rewrite()
    assert weights == {
        "embed_tokens": [1],
        "norm": [0.125],
        "0.input_layernorm": [1],
        "0.self_attn.q_proj": [3],
        "0.self_attn.o_proj": [0.5],
        "0.mlp.gate_proj": [1, 2],
        "0.mlp.up_proj": [3, 4],
        "0.mlp.down_proj": [0.5],
    }
    config = json.loads((folder / "config.json").read_text())
    assert (config["model_type"], config["rms_norm_eps"]) == ("llama", 0.01)
    assert folder.is_relative_to(tmp_path / "assets")


def test_changed_weights_are_rewritten_again(rewrite):
    rewrite()
    assert rewrite(weights={"norm": [16]})[1] == {"norm": [2]}


def test_a_model_with_mamba_layers_is_left_alone(rewrite, tmp_path):
    assert rewrite(CONFIG | {"layer_types": ["mamba", "attention"]})[0] == tmp_path
