"""Random programs, compiled by Pleat and by stock MLIR; see docs/internals/testing.md."""
