"""The importers of PyTorch, ONNX and JAX models, and the builder that they share."""
