"""Whole models with small random weights."""

import copy
import pickle

import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim

import pleat
from frontends.torch_support import agree, assert_same, draw

pytestmark = pytest.mark.usefixtures("python_package")
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "vocab_size": 9,
}


def tokens(*shape, seed=0):
    return draw(*shape, dtype=torch.int64, seed=seed)


@pytest.fixture
def llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SIZES, num_key_value_heads=2, initializer_range=0.3)
    return transformers.LlamaForCausalLM(config).eval()


def test_an_encoder_with_any_batch_and_length():
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(**SIZES, initializer_range=0.3)).eval()

    def inputs(batch, length):
        mask = (torch.arange(length) <= torch.arange(batch)[:, None] + length // 2).long()
        return {"input_ids": tokens(batch, length), "attention_mask": mask}

    shape = {0: Dim("batch"), 1: Dim("length", max=512)}
    shapes = dict.fromkeys(inputs(1, 6), shape)
    compiled = pleat.from_torch(model, (), kwargs=inputs(1, 6), dynamic_shapes=shapes)
    compiled = pickle.loads(pickle.dumps(compiled))
    for given in (inputs(1, 6), inputs(3, 21), inputs(2, 1)):
        actual, expected = compiled(**given), model(**given)
        assert type(actual) is type(expected)
        assert_same(dict(actual), dict(expected))


def test_attention_takes_one_key_though_its_lengths_have_no_common_name():
    def attend(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)

    examples = tuple(torch.randn(1, 2, length, 16) for length in (20, 30, 30))
    compiled = pleat.from_torch(attend, examples, dynamic_shapes=({2: Dim.DYNAMIC},) * 3)
    single = torch.randn(3, 1, 2, 1, 16)
    assert_same(compiled(*single), single[2])


@torch.no_grad()
def test_a_decoder_gives_and_grows_its_cache(llama):
    prompt = tokens(1, 5)
    cache = pleat.from_torch(llama, (prompt,))(prompt).past_key_values
    expected = llama(prompt).past_key_values
    assert type(cache) is type(expected)
    shapes = {"past_key_values": {2: Dim("past", max=99)}}
    step = pleat.from_torch(
        llama, (tokens(1, 1),), kwargs={"past_key_values": cache}, dynamic_shapes=shapes
    )
    for seed in range(3):
        token = tokens(1, 1, seed=seed)
        actual = step(token, past_key_values=cache)
        assert actual.past_key_values is cache and cache.get_seq_length() == 6 + seed
        assert_same(actual.logits, llama(token, past_key_values=expected).logits)


@torch.no_grad()
def test_a_static_cache_is_written_in_place(llama):
    cache = transformers.StaticCache(config=llama.config, max_cache_len=12)
    llama(tokens(1, 5), past_key_values=cache)
    expected, address = copy.deepcopy(cache), cache.layers[1].keys.data_ptr()
    step = pleat.from_torch(llama, (tokens(1, 1),), kwargs={"past_key_values": cache})
    for seed in range(3):
        token = tokens(1, 1, seed=seed)
        logits = step(token, past_key_values=cache).logits
        assert_same(logits, llama(token, past_key_values=expected).logits)
    assert cache.layers[1].keys.data_ptr() == address
    assert_same(cache.layers[1].keys, expected.layers[1].keys)


def test_a_convolutional_network():
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU6(inplace=True)),
        *(nn.Conv2d(8, 8, 3, padding="same", groups=8), nn.GroupNorm(2, 8), nn.SiLU(inplace=True)),
        *(nn.ConvTranspose2d(8, 4, 4, 2, 1), nn.InstanceNorm2d(4, track_running_stats=True)),
        *(
            nn.AvgPool2d(3, 2, ceil_mode=True),
            nn.Dropout(inplace=True),
            nn.Flatten(),
            nn.LazyLinear(5),
        ),
    )
    model(draw(4, 3, 12, 12))
    x = draw(2, 3, 12, 12)
    agree(model.eval(), (x,), (x.contiguous(memory_format=torch.channels_last),))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 5, 2, bidirectional=True, proj_size=2, batch_first=True),
        lambda: nn.GRU(3, 5, bias=False),
        lambda: nn.RNN(3, 5, nonlinearity="relu"),
        lambda: nn.TransformerEncoderLayer(3, 1, 8, batch_first=True),
    ],
)
def test_layers_over_sequences(make):
    torch.manual_seed(0)
    agree(make().eval(), (draw(2, 6, 3),))
