"""Winograd's convolution keeps to its bound, and leaves special numbers where they belong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.convolutions import compile_with, convolution, convolve, windows_of

import pleat

pytestmark = pytest.mark.usefixtures("python_package")

RANDOM = np.random.default_rng(0)
UNIT = 2.0**-24
# What a window adds to the error, by the points of its tile.
GROWTH = {4: 4, 6: 13, 8: 40}


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def bound(x, taps, outputs, dilation=1):
    """That of the manual, with the largest number within a tile's reach on either side."""
    shape, reach = taps.shape[:-2], dilation * (outputs - 1)
    padded = np.pad(abs(x), [(0, 0), *[(reach, reach)] * len(shape), (0, 0)])
    around = windows_of(padded, [count + 2 * outputs - 2 for count in shape], dilation)
    peaks = around.max(tuple(range(-len(shape), 0))).astype(float)
    growth = np.prod([GROWTH[outputs + count - 1] for count in shape])
    return (x.shape[-1] + 40) * UNIT * growth * peaks @ abs(taps).sum(tuple(range(len(shape))))


@pytest.mark.parametrize(
    ("outputs", "places", "shape", "options"),
    [
        (4, (13, 18), (3, 3), {}),
        (2, (9, 8), (3, 3), {"kind": "literal"}),
        (4, (10, 11), (3, 3), {"kind": "argument"}),
        (4, (23, 12), (3, 3), {"dynamic": True}),
        (2, (12, 11), (5, 5), {}),
        (4, (77,), (5,), {"dilation": 3, "dynamic": True}),
        (2, (61,), (7,), {"dilation": 2}),
    ],
    ids=str,
)
def test_the_error_is_small_and_within_the_bound(tmp_path, outputs, places, shape, options):
    # Channels of very different scales, which the filter undoes.
    scales = np.float32(10) ** RANDOM.integers(-5, 6, 20).astype(np.float32)
    taps, dilation = floats(*shape, 20, 19) / scales[:, None], options.get("dilation", 1)
    inputs = [floats(2, *places, 20) * scales]
    source, weights = convolution(inputs[0], taps, **options)
    module = compile_with(f"winograd {outputs}", source, tmp_path, weights=weights or None)
    if options.get("dynamic"):
        least = [dilation * (count - 1) + 1 for count in shape]
        inputs += [floats(3, *least, 20) * scales, floats(1, *np.add(least, 6), 20) * scales]
    for x in inputs:
        result = module(x, *[taps] * (options.get("kind") == "argument"))
        expected = convolve(x, taps, dilation)
        assert np.all(abs(result - expected) <= bound(x, taps, outputs, dilation))
        assert np.linalg.norm(result - expected) < 3e-6 * np.linalg.norm(expected)


@pytest.fixture(scope="module", params=[2, 4])
def convolver(request, tmp_path_factory, python_package):
    source, _ = convolution(floats(1, 14, 15, 16), floats(3, 3, 16, 16), kind="argument")
    return compile_with(f"winograd {request.param}", source, tmp_path_factory.mktemp("plans"))


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 3e37])
def test_a_special_number_stays_in_its_windows(convolver, special):
    for number, place in [(0, (0, 5, 6, 3)), (0, (0, 13, 14, 15)), (1, (2, 0, 7, 9))]:
        factors = [floats(1, 14, 15, 16), floats(3, 3, 16, 16) / 4]
        factors[number][place] = special
        assert_allclose(convolver(*factors), convolve(*factors), rtol=1e-4, atol=1e-4)


def test_a_large_number_does_not_drown_its_neighbours(convolver):
    x, taps = floats(1, 14, 15, 16), floats(3, 3, 16, 16)
    x[0, 5, 5] *= 1e7
    apart = ~windows_of(abs(x) > 1e3, (3, 3)).any((-3, -2, -1))
    assert_allclose(convolver(x, taps)[apart], convolve(x, taps)[apart], atol=1e-4)


def test_a_large_number_that_does_not_count_does_no_harm(convolver):
    x, taps = floats(1, 14, 15, 16), floats(3, 3, 16, 16)
    # It lies under a tap of zero, and beside a channel that is large but unused.
    x[0, 5, 5, 1], x[..., 0] = 1e9, 2e7
    taps[1:, 1:], taps[:, :, 0] = 0, 0
    assert_allclose(convolver(x, taps), convolve(x, taps), rtol=1e-5, atol=1e-4)


def test_zeros_denormals_and_whole_numbers_keep_their_values(convolver):
    x, taps = floats(1, 14, 15, 16), floats(3, 3, 16, 16)
    x[0, 3:8, 2:7] = 0
    assert_array_equal(convolver(x, taps)[0, 3:6, 2:5].view(np.int32), 0)
    tiny = x * np.float32(1e-41)
    assert_allclose(convolver(tiny, taps), convolve(tiny, taps), atol=144 * 2.0**-149)
    whole = np.round(9000 * x), np.round(taps)
    assert_array_equal(convolver(*whole), convolve(*whole))


def test_it_is_chosen_for_a_large_layer_but_not_under_strict_fp():
    source, _ = convolution(floats(1, 30, 30, 64), floats(3, 3, 64, 64))
    for strict in (False, True):
        groups = pleat.explain(source, cpu="x86-64-v3", strict_fp=strict).groups
        assert ("winograd" in str([group.plan for group in groups])) != strict


def test_every_channel_is_watched_where_a_literal_filter_has_one_peak(tmp_path):
    x, taps = floats(1, 14, 15, 16), floats(3, 3, 16, 16).clip(-0.7, 0.7)
    x[0, 5, 5, 3] = 1e8
    module = compile_with("winograd 4", convolution(x, taps, kind="literal")[0], tmp_path)
    assert_allclose(module(x), convolve(x, taps), rtol=1e-5, atol=1e-4)
