"""What the scheduler does across the layers of a model keeps their values."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pleat

pytestmark = pytest.mark.usefixtures("python_package")
FREE = torch.export.Dim.DYNAMIC


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def agree(module, *calls, **options):
    """Compiles for the first call, and compares each with float64. Gives the formulas."""
    compiled = pleat.from_torch(module.eval(), calls[0], **options)
    exact = copy.deepcopy(module).double()
    for inputs in calls:
        expected = exact(*(x.double() if x.is_floating_point() else x for x in inputs))
        torch.testing.assert_close(
            compiled(*inputs), expected, rtol=1e-5, atol=1e-5, check_dtype=False
        )
    return [group.formula for group in compiled.explain().groups]


def test_a_layer_stores_into_the_padding_of_the_next():
    def block(x, expand, depthwise, uneven, project):
        wide = F.silu(expand(x))
        narrow = project(F.silu(depthwise(wide)))
        return uneven(F.pad(narrow, (0, 1, 2, 0), value=0.5)), wide.mean((2, 3)), narrow.amax(1)

    layers = [nn.Conv2d(16, 48, 1), nn.Conv2d(48, 48, 5, padding=2, groups=48)]
    module = Function(block, *layers, nn.Conv2d(32, 16, 2), nn.Conv2d(48, 32, 1))
    formulas = agree(module, (torch.randn(2, 16, 9, 11),))
    assert not [formula for formula in formulas if " else " in formula]


@pytest.mark.parametrize(
    ("power", "is_capped"),
    [
        (lambda x, y: x - x.amax(1, keepdim=True), True),
        (lambda x, y: x - x.amax(0, keepdim=True), True),
        (lambda x, y: x - torch.maximum(x.amax(1), y[0])[:, None], True),
        (lambda x, y: x - torch.minimum(x.amax(1), y[0])[:, None], False),
        (lambda x, y: x - x.amax(1), False),
        (lambda x, y: x - y.amax(1, keepdim=True), False),
        (lambda x, y: x - x.amin(1, keepdim=True), False),
        (lambda x, y: x - x[:, :20].amax(1, keepdim=True), False),
        (lambda x, y: x - x.amax(1, keepdim=True).flip(0), False),
        (lambda x, y: x.amax(1, keepdim=True) - x, False),
    ],
)
def test_only_a_difference_from_its_own_peak_is_taken_as_negative(power, is_capped):
    module = Function(lambda x, y: power(x, y).exp())
    formulas = agree(module, (torch.randn(40, 40), torch.randn(40, 40)))
    assert any("exp(minimumf" in formula for formula in formulas) == is_capped


def test_a_concatenation_lies_as_its_layers_do():
    def block(x, first, second, last):
        return last(torch.cat([first(x), second(x).relu()], 1))

    module = Function(block, nn.Conv2d(16, 32, 1), nn.Conv2d(16, 48, 1), nn.Conv2d(80, 16, 1))
    agree(module, (torch.randn(1, 16, 7, 7),))


def test_a_batch_of_sequences_is_one_matrix_of_any_height():
    module = Function(lambda x, first, last: last(F.gelu(first(x))), *[nn.Linear(72, 72)] * 2)
    calls = [(torch.randn(*shape, 72),) for shape in [(3, 5), (1, 1), (1, 2), (2, 2), (7, 13)]]
    agree(module, *calls, dynamic_shapes=(({0: FREE, 1: FREE},),))


@pytest.mark.parametrize("groups", [1, 2])
def test_the_phases_of_a_transposed_convolution_interleave(groups):
    layers = nn.ConvTranspose1d(32, 32, 8, 4, 2, groups=groups), nn.Conv1d(32, 16, 3, padding=1)
    module = Function(lambda x, up, last: last(up(x).relu()), *layers)
    calls = [(torch.randn(2, 32, length),) for length in (19, 2)]
    agree(module, *calls, dynamic_shapes=(({2: FREE},),))


@pytest.mark.parametrize("length", [36, 53])
def test_a_long_window_is_folded(length):
    module = Function(lambda x: (F.avg_pool1d(x, length, 1), F.max_pool1d(x, length, 1)))
    agree(module, (torch.randn(1, 3, 900),))


def heads(queries, keys, depth=8):
    return torch.randn(1, 4, queries, depth), *torch.randn(2, 1, 2, keys, depth)


def test_a_causal_attention_goes_by_blocks():
    module = Function(
        lambda *x: F.scaled_dot_product_attention(*x, is_causal=True, enable_gqa=True)
    )
    calls = [heads(*sizes) for sizes in [(600, 700), (600, 250), (193, 193), (2, 3), (5, 2)]]
    agree(module, *calls, dynamic_shapes=(({2: FREE},) * 3,))


def test_hidden_blocks_of_keys_are_skipped():
    module = Function(lambda *x: F.scaled_dot_product_attention(*x, enable_gqa=True))
    query, key, value = heads(400, 9001, depth=32)
    # A band that leaves whole blocks out, a row that sees nothing, and scores that keep rising.
    distance = torch.arange(9001) - 20 * torch.arange(400)[:, None]
    band = distance.abs() < 500
    band[7] = False
    agree(module, (query, key, value, band))
    agree(module, (query, key, value, (distance / 300).clamp(-20, 20)))


def test_grouped_heads_that_are_spelled_out_share_one_band():
    def attend(query, key, value):
        key, value = (each.repeat_interleave(2, 1) for each in (key, value))
        return (query @ key.mT).softmax(-1) @ value

    formulas = agree(Function(attend), heads(128, 128, depth=16))
    assert [formula.count("s0 = 0") for formula in formulas if "exp(" in formula] == [3]


def test_a_large_image_is_padded_as_it_is_transformed():
    module = Function(
        lambda x, layer: layer(F.pad(x.permute(0, 3, 1, 2), (2, 1, 0, 3), value=0.5)),
        nn.Conv2d(32, 32, 3),
    )
    x = torch.randn(1, 127, 130, 32)
    agree(
        module,
        (x,),
        (x.index_fill(1, torch.tensor(60), 0).index_fill(2, torch.arange(9), 0) * 1e-20,),
    )
