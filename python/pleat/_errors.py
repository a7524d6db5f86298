class Error(Exception):
    """The base class of Pleat's exceptions."""


class CompileError(Error):
    """The compiler refused the program, a table of ops or an option."""

    @property
    def diagnostics(self) -> str:
        """The compiler's messages, with the place and the source line of each error."""
        return str(self)


class OperandError(Error, TypeError, ValueError):
    """An argument has the wrong type, shape, layout or device.

    It is also a `TypeError` and a `ValueError`.
    """


class KernelError(Error, RuntimeError):
    """An assertion or a check failed as the function ran, or this CPU cannot run the code.

    The message of a failed check names its place in the source. It is also a `RuntimeError`.
    """


class WeightsError(Error, ValueError):
    """The weights do not suit the program, are damaged, or have not been loaded.

    It is also a `ValueError`.
    """


class CompileWarning(UserWarning):
    """A warning from the compiler about a program that it accepted. It is a `UserWarning`."""


# Tracebacks then have the public names.
for _kind in (Error, *Error.__subclasses__(), CompileWarning):
    _kind.__module__ = "pleat"
