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
    """An assertion, a check of sizes or a check of bounds failed as the function ran."""


class CompileWarning(UserWarning):
    """What the compiler printed about a program that it accepted."""
