"""Small random models of `transformers`, as folders and as GGUF files."""

import json

import gguf
import numpy as np
import tokenizers
import torch
import transformers

VOCABULARY = 300
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.15,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
TEMPLATE = """{{ bos_token }}{% for message in messages %}
{{ message.role }}: {% generation %}{{ message.content }}{% endgeneration %}

{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"""


def make_model(kind, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(SIZES | options))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model.eval()


def make_tokenizer():
    backend = tokenizers.ByteLevelBPETokenizer()
    special = ["<pad>", "<s>", "</s>"]
    backend.train_from_iterator([json.__doc__], VOCABULARY, 1, False, special)
    names = dict(zip(["pad_token", "bos_token", "eos_token"], special, strict=True))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend._tokenizer, chat_template=TEMPLATE, **names
    )


def logits_of(model, tokens, **options):
    with torch.no_grad():
        return model(torch.tensor([list(tokens)]), **options).logits[0].numpy()


def write_gguf(path, model, formats, extend=lambda writer: None, architecture="llama"):
    """The matrices take `formats` in turn, and `model` is left with the values that they hold."""
    config, tokenizer = model.config, make_tokenizer()
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(VOCABULARY)))
    writer.add_token_types([3] * 3 + [1] * (VOCABULARY - 3))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template(TEMPLATE)
    extend(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for number, (name, parameter) in enumerate(model.named_parameters()):
        kind = gguf.GGMLQuantizationType[
            formats[number % len(formats)] if parameter.ndim > 1 else "F32"
        ]
        data = gguf.quantize(parameter.detach().numpy(), kind)
        parameter.data = torch.tensor(gguf.dequantize(data, kind))
        if architecture == "llama" and name.split(".")[-2] in ("q_proj", "k_proj"):
            # The file has the halves of a head's rows interleaved.
            depth = config.hidden_size // config.num_attention_heads
            rows = np.arange(len(data)).reshape(-1, 2, depth // 2).swapaxes(1, 2).ravel()
            data = data[rows]
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
