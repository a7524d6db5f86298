"""The builder's sorts, scatters, scans, attention and random numbers."""

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pleat
from frontends.test_builder import build, compare, floats
from pleat.frontends import builder as b

pytestmark = pytest.mark.usefixtures("python_package")


def test_orders_and_places():
    x, at = floats(3, 5), np.uint8([[4, 0, 4], [1, 1, 2], [0, 3, 3]])
    added = torch.zeros(3, 5).scatter_add(1, torch.from_numpy(at).long(), torch.tensor(x[:, :3]))
    diagonal, keys = x.copy(), (at * 60).reshape(-1)
    np.fill_diagonal(diagonal, x[:, 4])

    def add_at(x, at):
        zeros = b.full(x.shape, 0, x.dtype)
        return b.scatter(zeros, b.places_along_axis(at, 1), b.narrow(x, 1, 0, x.shape[0]), "sum")

    cases = {
        "unsigned": (lambda _, at: b.sort([b.reshape(at * 60, [-1])], 0)[0], np.sort(keys)),
        "top": (lambda x, _: b.top_k(x, 2, -1)[1], np.argsort(-x)[:, :2]),
        "added": (add_at, added),
        "diagonal": (lambda x, _: b.scatter(x, [b.Along(0)] * 2, b.pick(x, 1, 4)), diagonal),
        "sums": (lambda x, _: b.scan("sum", x, -1), x.cumsum(1)),
        "extreme": (lambda x, _: b.scan_extreme("min", x, 0)[1], torch.tensor(x).cummin(0)[1]),
        "nonzero": (lambda _, at: b.nonzero(at), np.argwhere(at)),
    }
    compare(cases, [x, at], dynamic=(3,))


def test_complex_numbers_go_by_their_parts():
    x = floats(2, 6) + 1j * floats(2, 6)
    cases = {
        "sort": (lambda x: b.sort([x], 1)[0], np.sort(x)),
        "sums": (lambda x: b.scan("sum", x, 1), x.cumsum(1)),
        "fft": (lambda x: b.make_complex(*b.fft(b.real(x), b.imag(x), 1)), np.fft.fft(x)),
    }
    compare(cases, [x])


def test_attention_broadcasts_and_shares_heads():
    q, k, mask = floats(2, 4, 3, 8), floats(1, 2, 5, 8), floats(3, 5)

    def attend(**options):
        keys = torch.tensor(k).expand(2, -1, -1, -1)
        return F.scaled_dot_product_attention(
            torch.tensor(q), keys, keys, enable_gqa=True, **options
        )

    cases = {
        "masked": (
            lambda q, k, m: b.attention(q, k, k, m > 0, scale=0.5),
            attend(attn_mask=torch.tensor(mask > 0), scale=0.5),
        ),
        "causal": (
            lambda q, k, m: b.attention(q, k, k, scale=m.shape[0], causal=True),
            attend(is_causal=True, scale=3),
        ),
    }
    compare(cases, [q, k, mask], dynamic=(3, 5))


def test_bits_from_a_key_are_those_of_jax():
    key = jax.random.key(2**40 + 7)
    cases = {
        "static": (lambda k, _: b.random_bits([3, 11], k), jax.random.bits(key, (3, 11))),
        "dynamic": (lambda k, x: b.random_bits(x.shape, k), jax.random.bits(key, (21,))),
    }
    program = build(
        lambda *xs: [case[0](*xs) for case in cases.values()],
        [data := np.array(jax.random.key_data(key)), x := floats(21)],
        dynamic=(21,),
    )
    for result, (_, expected) in zip(
        pleat.compile(program.text)(data, x), cases.values(), strict=True
    ):
        np.testing.assert_array_equal(result, expected)


def test_draws_follow_from_the_seed_and_have_their_distributions():
    count, types = 50_000, ("float32", "float64", "float16")

    def draws():
        return [draw([count], dtype) for draw in (b.uniform, b.normal) for dtype in types]

    module = pleat.compile(build(draws, []).text)
    module.seed(5)
    first, second = module(), module()
    module.seed(5)
    again = module()
    module.seed(6)
    other = module()
    for number, values in enumerate(first):
        assert np.array_equal(values, again[number])
        for rest in (second[number], other[number], first[number - 1]):
            assert abs(np.corrcoef(values, rest)[0, 1]) < 0.02
        ordered = torch.tensor(np.sort(values).astype("f8"))
        shares = ordered if number < len(types) else torch.special.ndtr(ordered)
        assert 0 <= shares[0] < shares[-1] < 1
        # Kolmogorov's test.
        assert abs(shares.numpy() - np.arange(count) / count).max() < 2 / count**0.5
