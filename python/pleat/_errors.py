class Error(Exception):
    """The base of Pleat's exceptions."""


class CompileError(Error):
    """The compiler refused the program, an op table or an option."""

    @property
    def diagnostics(self) -> str:
        """What the compiler printed, with the place and the line of each fault."""
        return str(self)


class OperandError(Error, TypeError, ValueError):
    """An argument has the wrong type, shape, layout or device."""


class KernelError(Error, RuntimeError):
    """An assertion or a check failed as the function ran, or this CPU cannot run it."""


class WeightsError(Error, ValueError):
    """The weights do not suit the program, are damaged, or have not been loaded."""


class CompileWarning(UserWarning):
    """What the compiler printed about a program that it accepted."""


# Tracebacks then have the public names.
for _kind in (Error, *Error.__subclasses__(), CompileWarning):
    _kind.__module__ = "pleat"
