"""`torch.compile(backend="pleat")` against eager PyTorch."""

import copy
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import pleat

pytestmark = [
    pytest.mark.usefixtures("python_package"),
    pytest.mark.filterwarnings("error::pleat.CompileWarning"),
]


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, **settings):
    return torch.compile(function, backend="pleat", fullgraph=True, **settings)


def with_gradients(function, *operands):
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in operands]
    results = function(*leaves)
    sum(y.sin().sum() for y in results.values()).backward()
    return results, [x.grad for x in leaves]


def assert_same_gradients(ours, theirs, *operands):
    expected = with_gradients(theirs, *operands)
    assert_close(with_gradients(ours, *operands), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_training_tracks_eager(name):
    script = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/models/train.py"))
    assert script["compare"](name, steps=40, seed=0)


def test_gradients_of_layers():
    def function(x, w, mask):
        heads = x[..., :8]
        return {
            "strided": F.conv2d(x, w, w[:, 0, 0, 0], (2, 3), (1, 2)),
            "grouped": F.conv2d(x, w[:, :2], None, 1, 0, (2, 1), 2),
            "transposed": F.conv_transpose2d(x, w[:4], None, 2, 1, 1, 2),
            "line": F.conv1d(x[:, :, 0], w[:, :, 0], stride=2),
            "max": F.max_pool2d(x, 2, ceil_mode=True),
            "overlapping": F.max_pool2d(x, 3, 2, 1),
            "adaptive max": F.adaptive_max_pool2d(x, 3),
            "average": F.avg_pool2d(x, 2, ceil_mode=True),
            "padded": F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            "adaptive": F.adaptive_avg_pool2d(x, (3, 4)),
            "resized": F.interpolate(x, scale_factor=2, mode="bilinear"),
            "norm": F.group_norm(x, 2, w[0, :, 0, 0]),
            "attention": F.scaled_dot_product_attention(
                heads, heads[:, :2], heads[:, 2:], mask, enable_gqa=True
            ),
        }

    operands = torch.randn(2, 4, 7, 9), torch.randn(6, 4, 3, 2) / 4, torch.ones(7, 7).tril(-1) > 0
    assert_same_gradients(compiled(function), function, *operands)


def test_dynamic_shapes_are_compiled_once():
    def function(x, w):
        y = (x @ w).relu().flatten()
        return {"y": y[1:] / x.shape[0], "mean": x.mean(0)}

    ours, w = compiled(function, dynamic=True), torch.randn(8, 5)
    assert_same_gradients(ours, function, torch.randn(3, 4, 8), w)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_gradients(ours, function, torch.randn(11, 6, 8), w)


def test_results_have_pytorchs_strides_and_share_what_it_shares():
    def function(x, gaps):
        y = F.conv2d(x, x[:, :, :1, :1])
        return y, y[0], x.mT, (gaps + 1).t(), x.sum().expand(3), torch.ones(2), x.bfloat16()

    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    gaps = torch.randn(6, 6)[::2, 1:]
    results = compiled(function)(x, gaps)
    assert_close(results, function(x, gaps), check_stride=True)
    assert results[0].data_ptr() == results[1].data_ptr() and results[2].data_ptr() == x.data_ptr()


def test_inputs_are_written_in_place():
    def step(cache, total, gaps, row, place):
        cache[place] = row
        total.mul_(2).add_(cache.sum())
        gaps += 1
        return cache * 2

    def draw():
        torch.manual_seed(1)
        return torch.randn(8, 4).t(), torch.ones(()), torch.zeros(6)[::2], torch.randn(8)

    ours, theirs, place = draw(), draw(), torch.tensor([2])
    function = compiled(step)
    assert_close(function(*ours, place), step(*theirs, place))
    assert_close(ours, theirs)
    with torch.profiler.profile() as profile:
        function(*ours, place)
    # Only the tensor with gaps is copied to.
    assert sum(event.name == "aten::copy_" for event in profile.events()) == 1


def test_changed_weights_and_running_statistics():
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))
    twin, x = copy.deepcopy(model), torch.randn(5, 4)
    ours = compiled(model, options={"threads": 1, "cache": False})
    for change in (lambda w: w.data.mul_(2), lambda w: setattr(w, "data", w.data - 1)):
        with torch.no_grad():
            assert_close(ours(x), twin(x))
        change(model[0].weight)
        change(twin[0].weight)
    assert_close(ours(x).relu_(), twin(x).relu_())
    assert_close(model.state_dict(), twin.state_dict())


def test_random_ops_follow_the_seed():
    function = compiled(lambda x: F.dropout(x, 0.25))
    x = torch.ones(4000, requires_grad=True)
    draws = [(torch.manual_seed(seed), function(x))[1] for seed in (1, 1, 2)]
    assert draws[0].equal(draws[1]) and not draws[0].equal(draws[2])
    assert not function(x).equal(function(x)) and abs(draws[0].mean() - 1) < 0.05
    draws[2].sum().backward()
    assert_close(x.grad, draws[2])


@torch.library.custom_op("pleat_test::flip", mutates_args=())
def flip(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


@torch.library.custom_op("pleat_test::flip_back", mutates_args=())
def flip_back(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


flip.register_fake(torch.empty_like)
flip_back.register_fake(torch.empty_like)
flip.register_autograd(lambda _, grad: flip_back(grad))


def test_one_warning_names_the_ops_left_to_pytorch():
    def function(x):
        y = flip(x.exp().flatten())
        return {"y": flip(y * x.shape[0] + 1).view(x.shape).cos()}

    ours = compiled(function, dynamic=True)
    with pytest.warns(pleat.CompileWarning) as caught:
        assert_same_gradients(ours, function, torch.randn(3, 4))
        assert_same_gradients(ours, function, torch.randn(5, 2))
    [message] = [str(each.message) for each in caught if each.category is pleat.CompileWarning]
    assert message.endswith("pleat_test.flip.default; pleat_test.flip_back.default")


def test_a_wrong_option_is_an_error():
    with pytest.raises(Exception, match="unexpected keyword argument 'thread'"):
        compiled(torch.sin, options={"thread": 1})(torch.ones(2))


def test_the_backend_needs_no_import():
    program = "import torch; assert 'pleat' in torch.compiler.list_backends()"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_all_graphs_of_a_function_share_one_warning():
    def function(x):
        y = torch.linalg.eigvals(x).abs().sum()
        torch._dynamo.graph_break()
        return y + torch.linalg.eigvals(x * 2).abs().sum()

    compiled = torch.compile(function, backend="pleat", dynamic=False)
    with pytest.warns(pleat.CompileWarning, match="linalg_eig") as caught:
        for x in (torch.randn(2, 2), torch.randn(3, 3)):
            assert_close(compiled(x), function(x))
    assert [each.category for each in caught].count(pleat.CompileWarning) == 1


def test_ops_with_effects():
    x = torch.randn(3, 3).requires_grad_()
    inverses = torch.compile(lambda x: torch.linalg.inv(x), backend="pleat")(x), x.inverse()
    assert_close(*([y, *torch.autograd.grad(y.sum(), x)] for y in inverses), rtol=1e-4, atol=1e-4)
