"""The errors that symgrad shows to its users."""


class SymgradError(Exception):
    """A fault in a model or a request, worded for the user. Commands exit with status 2."""


class ModelError(SymgradError):
    """A fault in a model, with its place in the file where that is known."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        file: str = "",
        line: int = 0,
        column: int = 0,
        source_line: str = "",
    ) -> None:
        self.cause, self.remedy = cause, remedy
        self.file, self.line, self.column = file, line, column
        self.source_line = source_line
        place = f"{file}:{line}:{column}" if line else file
        parts = [f"{place}: {cause}" if place else cause]
        if source_line:
            parts += [f"    {source_line}", " " * (3 + column) + "^"]
        super().__init__("\n".join([*parts, remedy] if remedy else parts))
