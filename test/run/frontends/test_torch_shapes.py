"""Dynamic sizes, sizes that depend on data, and control flow."""

import copy
import re

import pytest
import torch
from torch import nn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch.export import Dim
from torch.nn import functional

import pleat
from frontends.torch_support import agree, assert_same, draw

pytestmark = pytest.mark.usefixtures("python_package")


def test_one_compilation_serves_every_size():
    def function(x, y):
        joined = torch.cat([x, y[:, 1:]], 1)
        places = torch.arange(joined.shape[1]) / x.shape[0]
        return (joined * places[:, None]).flatten(0, 1), y[:, -1].softmax(0), x.shape[1] * 2

    batch, length = Dim("batch", max=8), Dim("length", min=1, max=64)
    shapes = {"x": {0: batch, 1: length}, "y": {0: batch, 1: length + 1}}
    calls = [(draw(b, n, 3), draw(b, n + 1, 3)) for b, n in [(2, 5), (1, 1), (8, 64), (0, 3)]]
    compiled = agree(function, *calls, dynamic_shapes=shapes)
    for x, y, message in [
        (draw(9, 2, 3), draw(9, 3, 3), "dimension 0 of 'x' must be at most 8"),
        (draw(2, 2, 3), draw(2, 2, 3), r"dimension 1 of 'y' must be length \+ 1"),
    ]:
        with pytest.raises(pleat.Error, match=message):
            compiled(x, y)


def test_an_example_may_have_a_dynamic_size_of_one():
    module = nn.Sequential(
        nn.Conv2d(2, 3, 3, padding=1), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    shapes = ({0: Dim("batch"), 2: Dim.AUTO, 3: Dim.AUTO},)
    agree(module, (draw(1, 2, 8, 8),), (draw(3, 2, 11, 6),), dynamic_shapes=shapes)


def test_pytorchs_own_attention_takes_an_example_of_one():
    module = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    calls = [(draw(*sizes, 8),) for sizes in [(1, 1), (3, 5), (1, 4)]]
    agree(module, *calls, dynamic_shapes=({0: Dim("batch"), 1: Dim("length")},))


@pytest.mark.parametrize(
    ("function", "wrong"),
    [
        (lambda x: x + 1 if x.shape[0] == 1 else x, "n is 1"),
        (lambda x: x.sum(0) if x.shape[0] else x.new_ones(x.shape[1]), "n is 0"),
        (lambda x: -x if x.shape == (1, 1) else x, "n is 1 and m is 1"),
        (lambda x: x[:, :, None].squeeze((0, 2)), "n is 1"),
        (lambda x: x[0] if x.shape[0] == 1 else x.sum(0), None),
    ],
)
def test_a_branch_on_a_small_size_gives_the_right_value_or_an_error(function, wrong):
    shapes = ({0: Dim("n"), 1: Dim("m")},)
    compiled = pleat.from_torch(function, (draw(4, 3),), dynamic_shapes=shapes)
    refusals = set()
    for x in (draw(n, m) for n in range(3) for m in range(1, 3)):
        try:
            assert_same(compiled(x), function(x))
        except pleat.KernelError as error:
            refusals.add(re.search("where ([^,]*)", str(error))[1])
    assert refusals == ({wrong} if wrong else set())


def test_trying_small_sizes_leaves_the_module_as_it_was():
    module = nn.Sequential(nn.BatchNorm2d(2), nn.Dropout())
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    compiled = pleat.from_torch(module, (draw(4, 2, 3, 3),), dynamic_shapes=({0: Dim("n")},))
    assert_same(module.state_dict(), before)
    assert state.equal(torch.get_rng_state())
    assert compiled(draw(1, 2, 3, 3)).shape == (1, 2, 3, 3)


def test_what_the_trace_assumed_is_checked():
    def function(x):
        return x * 2 if x.shape[0] % 3 == 1 else x

    compiled = agree(function, (draw(4),), (draw(7),), dynamic_shapes=({0: Dim.AUTO},))
    with pytest.raises(pleat.Error, match=r"traced only where|Runtime assertion"):
        compiled(draw(5))
    with pytest.raises(pleat.CompileError, match="cannot trace"):
        pleat.from_torch(lambda x: x.reshape(4), (draw(4),), dynamic_shapes=({0: Dim("n")},))
    with pytest.raises(pleat.CompileError, match="names 'y'"):
        pleat.from_torch(function, (draw(4),), dynamic_shapes={"y": {0: Dim("n")}})


def test_integers_and_variadic_arguments_may_be_dynamic():
    def function(count, *xs):
        return sum(x.sum() for x in xs) * torch.ones(count)

    shapes = (Dim.DYNAMIC, ({0: Dim("n")}, None))
    agree(function, (3, draw(4), draw(2)), (5, draw(9), draw(2)), dynamic_shapes=shapes)


def test_resizing_with_dynamic_sizes():
    def function(x):
        halved = functional.interpolate(x, scale_factor=0.5, mode="bilinear")
        return (
            halved,
            functional.interpolate(x, scale_factor=2),
            functional.adaptive_avg_pool2d(x, 3),
        )

    shapes = ({2: Dim.AUTO, 3: Dim.AUTO},)
    agree(function, (draw(1, 2, 8, 10),), (draw(1, 2, 13, 7),), dynamic_shapes=shapes)


def test_sizes_that_depend_on_data():
    def function(x, ends):
        start, stop = ends.tolist()
        torch._check(stop <= 6)
        chosen = x[x > 0]
        return chosen * 2, chosen.mean(), x.nonzero(), x.unique(), x[start:stop], torch.ones(stop)

    x = draw(6, dtype=torch.int64).float() - 4
    calls = [
        (x, torch.tensor([1, 4])),
        (-x.abs(), torch.tensor([-2, 6])),
        (x * 0, torch.tensor([3, 0])),
    ]
    compiled = agree(function, *calls)
    for stop in (7, -1):
        with pytest.raises(pleat.KernelError):
            compiled(x, torch.tensor([0, stop]))


def test_branches():
    class Gate(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 3)

        def forward(self, x):
            y = torch.cond(x.sum() > 0, lambda x: self.linear(x).relu_(), lambda x: x.cos(), (x,))
            return torch.cond(x.shape[0] > 3, lambda y: y[1:] * 2, lambda y: y + 1, (y,))

    calls = [(draw(n, 3).abs() * sign,) for n in (3, 5) for sign in (1, -1)]
    agree(Gate(), *calls, dynamic_shapes=({0: Dim("n")},))


def test_loops():
    def function(x, limit):
        turns, grown = while_loop(lambda n, y: y.sum() < limit, lambda n, y: (n + 1, y * 2), (0, x))
        last, rows = scan(lambda state, row: (state * 0.5 + row, state - row), x[0] * 0, x)
        products = associative_scan(lambda a, b: a * b, x, 0, combine_mode="generic")
        return turns, grown, last, rows, products

    x = draw(4, 3).abs()
    compiled = pleat.from_torch(function, (x, torch.tensor(1.0)))
    for limit in (0.0, 300.0):
        turns = next(n for n in range(20) if x.sum() * 2**n >= limit)
        states = [x[0] * 0]
        for row in x:
            states.append(states[-1] * 0.5 + row)
        expected = turns, x * 2**turns, states[-1], torch.stack(states[:-1]) - x, x.cumprod(0)
        assert_same(compiled(x, torch.tensor(limit)), expected)


def test_each_turn_draws_other_numbers():
    def function(x):
        return scan(lambda state, row: (state + 1, torch.rand_like(row)), x[0] * 0, x)[1]

    assert pleat.from_torch(function, (draw(4, 3),))(draw(4, 3)).unique().numel() == 12


def test_regions_of_autocast_and_of_gradients():
    linear = nn.Linear(8, 8)

    def function(module, x):
        with torch.enable_grad(), torch.autocast("cpu", torch.bfloat16):
            narrow = module(x)
            with torch.autocast("cpu", enabled=False):
                return narrow, module(x)

    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = linear

        def forward(self, x):
            return function(self.linear, x)

    agree(Mixed(), (draw(2, 8),), tolerance=0.02)
    with torch.autocast("cpu", torch.bfloat16):
        agree(linear, (draw(2, 8),), tolerance=0.02)


def test_ops_that_pytorch_would_trace_for_one_size():
    lstm, gru = torch.nn.LSTM(3, 2, batch_first=True, bidirectional=True), torch.nn.GRU(3, 2)

    def function(x):
        ramp, rounded = torch.linspace(-1, 2, x.shape[1]), x.round()
        product = torch.einsum("blc,bld,l->cd", x, x, ramp)
        repeated = x.flatten().repeat_interleave((x.flatten() > 0) * 2)
        return lstm(x), gru(x), product, torch.isin(rounded, rounded[0, :, 0]), repeated

    shapes = ({0: torch.export.Dim("batch"), 1: torch.export.Dim("length")},)
    agree(function, (draw(2, 5, 3),), (draw(1, 1, 3),), (draw(3, 40, 3),), dynamic_shapes=shapes)


def test_a_derived_size_may_be_one_unless_the_module_asks():
    layers = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 3, 4, 1), torch.nn.ConvTranspose1d(2, 2, 2))
    shapes = ({0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC},)
    calls = (draw(2, 2, 9),), (draw(1, 2, 2),)
    agree(lambda x: (layers(x), x[..., :-1] * 2, x.diff()), *calls, dynamic_shapes=shapes)
    for function in (
        lambda x: x.relu() if x.shape[2] - 1 == 1 else x + 0,
        lambda x: x[..., :-1].exp() * (2 if x.shape[2] - 1 == 1 else 1),
    ):
        with pytest.raises(pleat.KernelError, match="traced only where"):
            agree(function, *calls, dynamic_shapes=shapes)
    halves = ({2: torch.export.Dim.DYNAMIC},)
    agree(lambda x: x.chunk(2, -1), calls[0], (draw(2, 2, 4),), dynamic_shapes=halves)
