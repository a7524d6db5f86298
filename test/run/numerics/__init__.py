"""Math functions, complex numbers, small floats and rounding."""
