"""The `abstract` and `compute` dialects."""
