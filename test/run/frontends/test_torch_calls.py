"""What goes into a compiled module and comes out: structures, state, weights and errors."""

import collections
import copy
import dataclasses
import pickle
import re
import subprocess
import sys

import pytest
import torch
from torch import nn

import pleat
from frontends.torch_support import agree, assert_same, draw

pytestmark = pytest.mark.usefixtures("python_package")
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Scores:
    values: torch.Tensor
    label: str


def test_importing_pleat_imports_no_torch():
    code = "import sys, pleat; assert pleat.from_torch and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_structures_keywords_and_constants():
    def function(batch, scale=2, *, shift=None, mode="sum"):
        total = batch["x"] * scale + batch["pair"].second[0] + shift
        return {
            "pair": Pair(total, [None, 3]),
            "scores": Scores(total.sum(), mode),
            "x": batch["x"],
        }

    batch = {"x": draw(3), "pair": Pair(7, [draw(2, 3)])}
    compiled = pleat.from_torch(function, (batch, 2), kwargs={"shift": draw(1)})
    shift = draw(1, seed=1)
    expected = function(batch, shift=shift)
    for actual in (
        compiled(batch, 2, shift=shift),
        compiled(batch, shift=shift, mode="sum"),
        compiled(shift=shift, scale=2, batch=dict(reversed(batch.items()))),
    ):
        assert type(actual["pair"]) is Pair and actual["scores"].label == "sum"
        assert_same(actual["pair"], expected["pair"])
        assert_same(actual["scores"].values, expected["scores"].values)
        assert actual["x"] is batch["x"]

    for args, kwargs, message in [
        ((batch, 3), {}, "'scale' is 3, but the model was compiled for 2"),
        ((batch, 2.0), {}, "'scale' is 2.0"),
        ((batch,), {"mode": "max"}, "the call has"),
        ((batch | {"pair": Pair(8, [draw(2, 3)])},), {}, "'batch.pair.first' is 8"),
        ((batch | {"pair": Pair(7, [])},), {}, "'batch.pair.second' has"),
        ((batch | {"x": 1.0},), {}, "'batch.x' must be a tensor"),
        ((batch | {"x": draw(4)},), {}, "batch.x"),
        ((batch | {"x": draw(3).double()},), {}, "float64"),
    ]:
        with pytest.raises(pleat.OperandError, match=re.escape(message)):
            compiled(*args, shift=shift, **kwargs)


def test_examples_leave_no_trace():
    x = draw(3, 4)
    compiled = pleat.from_torch(lambda a, b: a - 2 * b, (x, x))
    y = draw(4, 3).T.requires_grad_()
    assert_same(compiled(x, y), x - 2 * y.detach())
    assert_same(compiled(x[:1].expand(3, 4), x), x[:1] - 2 * x)


def test_results_may_be_numbers_or_need_no_argument():
    agree(lambda x: (x.sum().item(), x.argmax().item(), (x > 0).any().item()), (draw(5),))
    agree(lambda: torch.arange(4, dtype=torch.bfloat16) * 2, ())


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("history", torch.zeros(4, 3))
        self.register_buffer("last", torch.zeros(3))

    def forward(self, x, total):
        mean = self.norm(x).mean(0) + x[0]
        self.history[1:] = self.history[:-1].clone()
        self.history[0] = mean
        self.last.copy_(mean)
        total.add_(mean)
        return mean, total


def test_buffers_and_arguments_are_updated_in_place():
    eager = Counter()
    module = copy.deepcopy(eager)
    compiled = pleat.from_torch(module, (draw(5, 3), torch.zeros(3)))
    assert_same(module.state_dict(), eager.state_dict())
    address, total, wanted = module.history.data_ptr(), torch.zeros(6)[::2], torch.zeros(3)
    means, expected = [], []
    for step in range(3):
        mean, same = compiled(draw(5, 3, seed=step), total)
        assert same is total
        means.append(mean)
        expected.append(eager(draw(5, 3, seed=step), wanted)[0].detach())
    assert_same(
        [means, total, module.state_dict()], [expected, wanted.detach(), eager.state_dict()]
    )
    assert module.history.data_ptr() == address


@pytest.mark.parametrize("is_through_view", [False, True])
def test_ops_in_place_are_seen_through_views(is_through_view):
    def function(x):
        y = x + 1
        row = y[0] if is_through_view else y[0].clone()
        y.relu_().mul_(2)
        return y, row

    agree(function, (draw(2, 3),))


def test_a_buffer_that_is_assigned_leaves_earlier_results_alone():
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            before = self.total
            self.total = before + x
            return before, self.total

    compiled, x = pleat.from_torch(Running(), (draw(2),)), draw(2)
    results = [compiled(x) for _ in range(3)]
    assert_same(results, [(x * n, x * (n + 1)) for n in range(3)])


class Remembering(nn.Module):
    def __init__(self, start, update):
        super().__init__()
        self.memory, self.update = start, update

    def forward(self, x):
        self.memory = self.update(self.memory, x)
        return self.memory.sum(0) + x


def test_an_attribute_that_a_layer_assigns_is_state():
    def make():
        return nn.Sequential(Remembering(torch.zeros(2), torch.add))

    ours, theirs, x = make(), make(), draw(2)
    compiled = pleat.from_torch(ours, (x,))
    assert_same([compiled(x) for _ in range(3)], [theirs(x) for _ in range(3)])
    assert_same(ours[0].memory, theirs[0].memory)
    agree(Remembering(None, lambda _, x: x * 2), (x,), (-x,))
    agree(nn.utils.weight_norm(nn.Linear(2, 3)), (x,), (-x,))


@pytest.mark.parametrize(
    ("start", "update", "message"),
    [
        (torch.zeros(1), lambda old, x: torch.cat([old, x]), "'memory', and gives that another"),
        (None, lambda old, x: x if old is None else old + x, r"depends on \['memory'\]"),
    ],
)
def test_state_that_cannot_be_kept_is_refused(start, update, message):
    with pytest.raises(pleat.CompileError, match=message):
        pleat.from_torch(Remembering(start, update), (draw(2),))


def test_a_result_takes_the_memory_that_it_was_made_from():
    def step(keys, values, row, place):
        return values.index_copy(0, place, -row), keys.index_copy(0, place, row), row * 2

    keys, values, row, place = draw(8, 4), draw(8, 4, seed=1), draw(1, 4), torch.tensor([5])
    expected = step(keys, values, row, place)
    compiled = pleat.from_torch(step, (keys, values, row, place), donate=(0, "values"))
    actual = compiled(keys, values, row, place)
    assert_same(actual, expected)
    assert [x.data_ptr() for x in actual[:2]] == [values.data_ptr(), keys.data_ptr()]
    for others in [(keys, keys, keys[2:3]), (keys[:1].expand(8, 4), values, row)]:
        expected = step(*others, place)
        assert_same(compiled(*others, place), expected)
    with pytest.raises(ValueError, match="donate has 4"):
        pleat.from_torch(step, (keys, values, row, place), donate=(4,))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 4), nn.Linear(4, 9)
        self.head.weight = self.embed.weight
        self.register_buffer("scale", draw(4), persistent=False)

    def forward(self, ids):
        return self.head(self.embed(ids) * self.scale)


def test_weights_have_their_names_and_can_be_replaced_and_saved(tmp_path):
    module, other, ids = Tied(), Tied(), draw(2, 3, dtype=torch.int64)
    compiled = agree(module, (ids,))
    assert list(compiled.module.parameters) == ["embed.weight", "head.bias", "scale"]
    assert compiled.program.weights["head.bias"].data_ptr() == module.head.bias.data_ptr()
    with torch.no_grad():
        before = module(ids)
        module.head.bias += 1
        assert_same(compiled(ids), before)
        compiled.load_weights()
        assert_same(compiled(ids), before + 1)
        compiled.load_weights({k: v for k, v in other.state_dict().items() if k != "embed.weight"})
        assert_same(compiled(ids), other(ids))
        with pytest.raises(pleat.WeightsError, match=r"head\.bias"):
            compiled.load_weights({"embed.weight": module.embed.weight})
        compiled.save(tmp_path / "tied.so")
        assert_same(pleat.load(tmp_path / "tied.so")(ids=ids), other(ids))


def test_reports_and_failures_name_the_layers():
    ids = draw(2, 3, dtype=torch.int64)
    compiled = pleat.from_torch(nn.Sequential(Tied()), (ids,))
    assert "0.head" in str(compiled.explain().groups)
    assert compiled.profile(ids).timing.calls > 0
    for wrong in (9, -1):
        with pytest.raises(pleat.KernelError, match=r"0\.embed"):
            compiled(torch.full((2, 3), wrong))


def test_random_ops_follow_the_seed():
    def function(x):
        kept = nn.functional.dropout(x, 0.25)
        choices = torch.multinomial(torch.tensor([1.0, 0.0, 3.0]), 4000, replacement=True)
        return (
            kept,
            *(torch.rand_like(x) for _ in "ab"),
            torch.randn(4000),
            torch.randperm(50),
            choices,
        )

    x = torch.ones(4000)
    compiled = pleat.from_torch(function, (x,))
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(1)
    assert_same(compiled(x), first, 0)
    assert not any(map(torch.equal, first, second))
    kept, uniform, other, normal, order, choices = first
    assert_same(kept.unique(), torch.tensor([0, 4 / 3]))
    statistics = [
        kept.mean(),
        uniform.mean(),
        (uniform * other).mean(),
        normal.mean(),
        normal.std(),
    ]
    assert_same(torch.stack(statistics), torch.tensor([1, 0.5, 0.25, 0, 1]), 0.04)
    assert_same(order.sort().values, torch.arange(50))
    assert_same(choices.bincount() / 4000, torch.tensor([0.25, 0, 0.75]), 0.02)


@torch.library.custom_op("pleat_test::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x + 1


opaque.register_fake(torch.empty_like)


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_one_error_lists_all_unsupported_ops():
    layers = {
        "first": Applies(opaque),
        "fine": nn.ReLU(),
        "second": Applies(lambda x: torch.linalg.eigvals(x).real),
        "third": Applies(opaque),
    }
    with pytest.raises(pleat.CompileError) as caught:
        pleat.from_torch(nn.Sequential(collections.OrderedDict(layers)), (draw(3, 3),))
    found = re.findall(
        r"^(\w+) \(.*test_torch_calls.py:\d+\): error: cannot compile ([\w.]+)",
        str(caught.value),
        re.M,
    )
    assert len(found) == len(str(caught.value).splitlines())
    assert sorted(found) == [
        ("first", "pleat_test.opaque.default"),
        ("second", "aten.linalg_eigvals.default"),
        ("third", "pleat_test.opaque.default"),
    ]


def test_what_cannot_be_traced_is_a_compile_error():
    with pytest.raises(pleat.CompileError, match=r"test_torch_calls.py:\d+: error: cannot trace"):
        pleat.from_torch(lambda x: x if x.sum() > 0 else -x, (draw(3),))
    with pytest.raises(pleat.CompileError, match="'weight' is on meta"):
        pleat.from_torch(nn.Linear(3, 3, device="meta"), (draw(3),))
    with pytest.raises(pleat.CompileError, match="'x' is no dense tensor"):
        pleat.from_torch(lambda x: x * 2, (draw(3).to_sparse(),))
    with pytest.raises(TypeError, match="args must be a tuple"):
        pleat.from_torch(nn.ReLU(), draw(3))


def test_a_function_has_the_weights_and_state_of_the_modules_that_it_names():
    ours = nn.Sequential(nn.BatchNorm1d(2), Remembering(torch.zeros(2), lambda m, x: m + x[0]))
    theirs, x = copy.deepcopy(ours), draw(3, 2)
    compiled = pleat.from_torch(lambda x: ours(x) * 2, (x,))
    assert list(compiled.module.parameters) == ["ours.0.bias", "ours.0.weight"]
    assert_same([compiled(x) for _ in range(3)], [theirs(x).detach() * 2 for _ in range(3)])
    assert_same(ours.state_dict(), theirs.state_dict())


def test_a_parameter_may_be_assigned_or_written_through_its_data():
    class Averaging(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2))

        def forward(self, x):
            self.first.data.mul_(0.5).add_(x.data)
            self.second = nn.Parameter(self.second + x)
            return self.first * self.second

    compiled, eager, x = pleat.from_torch(Averaging(), (draw(2),)), Averaging(), draw(2)
    assert_same([compiled(x) for _ in range(3)], [eager(x).detach() for _ in range(3)])


def test_state_outside_the_layers_is_refused_and_left_alone():
    class Listing(nn.Module):
        def __init__(self):
            super().__init__()
            self.past = {"rows": []}

        def forward(self, x):
            self.past["rows"].append(x)
            return sum(self.past["rows"])

    def accumulate(x):
        nonlocal total
        total = total + x
        return total

    def replace_data(x):
        x.data = x + 1
        return x * 2

    module, total = Listing(), 0
    for function, message in [
        (module, "past.rows"),
        (accumulate, "total"),
        (replace_data, "copy_"),
    ]:
        with pytest.raises(pleat.CompileError, match=message):
            pleat.from_torch(function, (draw(2),))
    assert (module.past, total) == ({"rows": []}, 0)


def test_narrow_types_are_pytorchs_own():
    def function(x, packed):
        return x.to(torch.float8_e4m3fn).float(), packed[1:], packed.view(torch.uint8) >> 4

    x, raw = torch.tensor([1.3, 500, -torch.inf, torch.nan]), torch.tensor([7, 250]).byte()
    packed = raw.view(torch.float4_e2m1fn_x2)
    compiled = pleat.from_torch(function, (x, packed))
    rounded, part, high = compiled(x, packed)
    assert part.dtype == packed.dtype
    assert_same(
        [rounded, part.view(torch.uint8), high], [function(x, packed)[0], raw[1:], raw >> 4]
    )
    with pytest.raises(pleat.OperandError, match="float4"):
        compiled(x, raw)


def test_ops_on_lists_and_groups():
    def function(xs, ys, matrices, ends):
        steps = torch._foreach_addcdiv(xs, ys, torch._foreach_exp(ys), [0.5, 2])
        steps = torch._foreach_pow(2, torch._foreach_add(steps, xs, alpha=-0.5))
        product = torch._grouped_mm(xs[0].bfloat16(), matrices, ends)
        return steps, torch._foreach_norm(ys, 1), product

    lists = [draw(5, 8), draw(3)], [draw(5, 8, seed=1), draw(3, seed=1)]
    ends = torch.tensor([2, 2, 5], dtype=torch.int32)
    agree(function, (*lists, draw(3, 8, 8).bfloat16(), ends), tolerance=1e-2)
    drawn = pleat.from_torch(lambda: torch.empty(99).random_(3), ())()
    assert drawn.unique().tolist() == [0, 1, 2]


def test_a_module_that_seeds_the_generator_draws_the_same_each_time():
    def function(x):
        torch.manual_seed(7)
        return torch.rand_like(x)

    compiled = pleat.from_torch(function, (draw(5),))
    assert_same(compiled(draw(5)), compiled(draw(5)))


def test_a_scale_is_rounded_as_pytorch_does():
    x = torch.tensor([0, 1.4, 1.5, 3, -447, 2.0**-127, 1.1 * 2.0**-127, 3e38, torch.inf, torch.nan])
    agree(lambda x: x.to(torch.float8_e8m0fnu).view(torch.uint8), (x,))


def test_a_pickled_module_has_its_weights_and_its_state():
    module, x = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)), draw(5, 4)
    compiled = pleat.from_torch(lambda x: {"y": (module(x), module[1].running_mean + 0)}, (x,))
    compiled(x)
    twin = pickle.loads(pickle.dumps(compiled))
    assert_same([twin(x), twin(x)], [compiled(x), compiled(x)])
    twin.load_weights(
        {name: torch.ones(kind.shape) for name, kind in twin.module.parameters.items()}
    )
    assert not twin(x)["y"][0].equal(compiled(x)["y"][0])
