"""Random programs, compiled by Pleat and by stock MLIR; see docs/testing.md."""
