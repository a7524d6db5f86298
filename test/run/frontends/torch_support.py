"""Compares compiled modules with eager PyTorch."""

import torch

import pleat


def draw(*shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, generator=generator, dtype=dtype)
    return torch.randint(2 if dtype == torch.bool else 9, shape, generator=generator).to(dtype)


def assert_same(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def agree(function, *calls, tolerance=1e-4, **options):
    """Compiles for the first tuple of arguments, and compares each."""
    compiled = pleat.from_torch(function, calls[0], **options)
    with torch.no_grad():
        for arguments in calls:
            assert_same(compiled(*arguments), function(*arguments), tolerance)
    return compiled
