"""Whole programs: written by hand, exported, drawn at random or known to trip MLIR."""
