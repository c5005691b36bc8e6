"""Models for the embedded engine: real ones, and a tiny one whose weights spell out a script."""

import json
from array import array
from importlib.util import find_spec

import pytest

from presetd.errors import GenerationError
from tests.support.needs import need

DEFAULT = "ibm-granite/granite-4.0-350m"
UNTRAINED_ON_TOOLS = "HuggingFaceTB/SmolLM2-360M-Instruct"
# One test process runs all of these, so that one copy of the model has the CPU at a time.
on_real_model = pytest.mark.xdist_group("real-model")

WINDOW = 2048
_WIDTH = 288
# As in Qwen3, the tags are single tokens that aren't marked special.
_SPECIAL = ["<|im_start|>", "<|im_end|>"]
_TAGS = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
_TEMPLATE = (
    "{% if tools %}Use <tool_call> for {{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>{% endfor %}"
    "<|im_start|>assistant:{% if enable_thinking is false %}<think></think>{% endif %}"
)


def need_engine():
    need(find_spec("mistralrs"), "The engine is missing: pip install -e '.[local]'")


def need_real_model(name=DEFAULT):
    need_engine()
    from presetd.providers.local.download import download

    try:
        download(name)
    except GenerationError as error:
        need(False, f"{error} Run: hf download {name}")


def write_tokenizer(folder, template=_TEMPLATE):
    """A token for each byte and each tag. Returns their ids."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, printable), *(chr(256 + n) for n in range(256 - len(printable)))]
    ids = {token: number for number, token in enumerate([*letters, *_SPECIAL, *_TAGS])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    tokenizer = {
        "added_tokens": [
            {"id": ids[token], "content": token, "special": token in _SPECIAL, **flags}
            for token in _SPECIAL + _TAGS
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {letter: ids[letter] for letter in letters}, "merges": []},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config = {"chat_template": template, "eos_token": "<|im_end|>", "bos_token": None}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return ids


def write_scripted_model(folder, script):
    """A model of Qwen3's architecture that answers with the tokens of `script`.

    Each token depends on the one before it alone, so a repeated token makes an endless loop.
    Under a grammar it closes whatever is open.
    """
    ids = write_tokenizer(folder)
    embedding, head = array("f", bytes(4 * _WIDTH**2)), array("f", bytes(4 * _WIDTH**2))
    for number in range(_WIDTH):
        embedding[number * _WIDTH + number] = 1
        head[ids['"'] * _WIDTH + number], head[ids["}"] * _WIDTH + number] = 0.5, 0.25
    following = dict(reversed(list(zip(["</think>", *script], [*script, "<|im_end|>"], strict=True))))
    for token, then in following.items():
        head[ids[then] * _WIDTH + ids[token]] = 1
    square, layer = [_WIDTH, _WIDTH], "model.layers.0"
    silent = ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"]
    norms = {"model.norm": _WIDTH, f"{layer}.self_attn.q_norm": 32, f"{layer}.self_attn.k_norm": 32}
    norms |= {f"{layer}.input_layernorm": _WIDTH, f"{layer}.post_attention_layernorm": _WIDTH}
    _write_safetensors(
        folder / "model.safetensors",
        {"model.embed_tokens": (square, embedding.tobytes()), "lm_head": (square, head.tobytes())}
        | {f"{layer}.{name}_proj": (square, bytes(4 * _WIDTH**2)) for name in silent}
        | {name: ([size], array("f", [1] * size).tobytes()) for name, size in norms.items()},
    )
    config = {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        **dict.fromkeys(["vocab_size", "hidden_size", "intermediate_size"], _WIDTH),
        **dict.fromkeys(["num_attention_heads", "num_key_value_heads"], _WIDTH // 32),
        **dict.fromkeys(["num_hidden_layers", "max_window_layers"], 1),
        **dict.fromkeys(["use_sliding_window", "tie_word_embeddings"], False),
        "head_dim": 32,
        "hidden_act": "silu",
        "max_position_embeddings": WINDOW,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
    }
    (folder / "config.json").write_text(json.dumps(config))


def _write_safetensors(path, tensors):
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        offsets = [len(data), len(data) + len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += values
    encoded = json.dumps(header).encode()
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
