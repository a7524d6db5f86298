from pleat._errors import CompileError, Error


class ModelError(CompileError, ValueError):
    """A model cannot be found or read, or has an architecture or a format that is not supported.

    It is a `CompileError` and a `ValueError`.
    """


class ContextError(Error, ValueError):
    """A sequence would grow longer than the context. It is left as it was.

    It is also a `ValueError`.
    """
