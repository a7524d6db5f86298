"""Architectures that Pleat has no code for give the logits of `transformers`, step by step."""

import gguf
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

import pleat
from llm.tiny_models import VOCABULARY, logits_of, make_model, write_gguf

pytestmark = pytest.mark.usefixtures("python_package")

TOKENS = np.random.default_rng(0).integers(3, VOCABULARY, 90).tolist()
EXACTLY = {"activations": "f32", "kv": "f32", "progress": False}
WINDOWS = {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.5] * 8, "long_factor": [4.0] * 8}


def check_steps(compiled, expected, tolerance=2e-5):
    """A prompt in two parts, and then 32 steps."""
    ends = [31, 58, *range(59, 91)]
    actual = [
        compiled.feed(TOKENS[start:end]) for start, end in zip([0, *ends], ends, strict=False)
    ]
    assert_allclose(actual, expected[np.array(ends) - 1], atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("qwen2", {"use_sliding_window": True, **WINDOWS}),
        ("qwen3", {"head_dim": 24, "tie_word_embeddings": True}),
        ("gemma2", {"head_dim": 32, "attn_logit_softcapping": 2.0, **WINDOWS}),
        ("gemma3_text", {"head_dim": 16, "num_key_value_heads": 1, **WINDOWS}),
        ("phi", {}),
        ("phi3", {"rope_scaling": LONG_ROPE, "original_max_position_embeddings": 128}),
        ("mistral", {"sliding_window": 70}),
        ("llama", {"sliding_window": 4, "num_hidden_layers": 1}),
    ],
)
def test_a_folder_gives_the_logits_of_its_model(kind, options, tmp_path):
    model = make_model(kind, **options)
    model.save_pretrained(tmp_path)
    compiled = pleat.llm.load(tmp_path, **EXACTLY)
    check_steps(compiled, logits_of(model, TOKENS))
    assert compiled.context == options.get("original_max_position_embeddings", 512)
    with pytest.raises(pleat.llm.ModelError, match="has no tokenizer"):
        compiled.generate("Hello")


def test_a_decoder_keeps_its_encoders_keys_in_the_same_way(tmp_path):
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        **dict.fromkeys(
            ["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1
        ),
        **{
            f"{side}_{name}": n
            for side in ("encoder", "decoder")
            for name, n in [("layers", 2), ("attention_heads", 4), ("ffn_dim", 96)]
        },
        vocab_size=VOCABULARY,
        d_model=64,
        max_source_positions=150,
        init_std=0.15,
        begin_suppress_tokens=None,
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    model.save_pretrained(tmp_path)
    compiled = pleat.llm.load(tmp_path, **EXACTLY)
    with pytest.raises(ValueError, match="attend_to"):
        compiled.feed([1])
    for rows in 150, 37:
        states = torch.randn(1, rows, 64)
        with torch.no_grad():
            expected = model(decoder_input_ids=torch.tensor([TOKENS]), encoder_outputs=(states,))
        compiled.attend_to(states[0].numpy())
        check_steps(compiled, expected.logits[0].numpy())


def test_a_gguf_file_keeps_its_formats_its_order_of_rows_and_its_rotations(tmp_path):
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0}
    scaling |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    model = make_model("llama", rope_scaling=scaling)
    divisors = (
        make_model("llama").model.rotary_emb.inv_freq / model.model.rotary_emb.inv_freq
    ).numpy()
    formats = ["Q8_0", "Q4_0", "Q5_1", "BF16", "MXFP4", "F16", "F32"]
    path = write_gguf(
        tmp_path / "model.gguf",
        model,
        formats,
        lambda w: w.add_tensor("rope_freqs.weight", divisors),
    )
    check_steps(pleat.llm.load(path, **EXACTLY), logits_of(model, TOKENS))


def test_a_gguf_file_of_another_architecture_keeps_its_biases_and_its_scaling(tmp_path):
    def add_scaling(writer):
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(4.0)
        writer.add_rope_scaling_orig_ctx_len(128)

    scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
    model = make_model("qwen2", rope_scaling=scaling, tie_word_embeddings=True)
    path = write_gguf(tmp_path / "model.gguf", model, ["Q4_1"], add_scaling, "qwen2")
    check_steps(pleat.llm.load(path, **EXACTLY), logits_of(model, TOKENS))


def test_quantizing_a_folder_rounds_its_matrices_whichever_way_they_lie(tmp_path):
    model = make_model("gpt2")
    model.save_pretrained(tmp_path)
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2 and "wpe" not in name:
            kind = gguf.GGMLQuantizationType["Q8_0" if "wte" in name else "Q5_0"]
            rows = parameter.data if "wte" in name else parameter.data.T
            rows[:] = torch.tensor(gguf.dequantize(gguf.quantize(rows.numpy().copy(), kind), kind))
    expected = logits_of(model, TOKENS)
    check_steps(pleat.llm.load(tmp_path, quantize="q5_0", **EXACTLY), expected)
    check_steps(pleat.llm.load(tmp_path, quantize="q5_0", progress=False), expected, 0.04)


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        ("bloom", {}, "arange.* along the tokens"),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "layers of the kind 'conv'"),
        ("bert", {}, "not causal"),
        ("roberta", {"is_decoder": True}, "positions from 0"),
    ],
)
def test_a_model_whose_tokens_meet_elsewhere_is_refused(kind, options, reason, tmp_path):
    make_model(kind, **options).save_pretrained(tmp_path)
    with pytest.raises(pleat.CompileError, match=reason):
        pleat.llm.load(tmp_path, progress=False)
