"""Runs the external programs: pdflatex and Graphviz."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from symgrad.errors import SymgradError

_PACKAGES = {
    "pdflatex": "TeX (Debian: apt install texlive-latex-base texlive-latex-recommended)",
    "dot": "Graphviz (Debian: apt install graphviz)",
}
_SECONDS = 300


def is_installed(program: str) -> bool:
    return shutil.which(program) is not None


def _run(command: Sequence[str], source: str, source_name: str, result_name: str) -> bytes:
    """In a temporary folder that holds `source` alone."""
    program = command[0]
    if not is_installed(program):
        raise SymgradError(f"{program} was not found: install {_PACKAGES[program]}")
    with tempfile.TemporaryDirectory(prefix="symgrad-") as folder:
        Path(folder, source_name).write_text(source, encoding="utf-8")
        try:
            done = subprocess.run(
                [*command, source_name],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise SymgradError(f"{program} did not finish in {_SECONDS} seconds") from error
        if done.returncode:
            output = (done.stdout + done.stderr).decode(errors="replace")
            # TeX starts its first error with an exclamation mark.
            cause = output[max(output.find("\n!"), 0) :].strip().splitlines()
            raise SymgradError("\n".join([f"{program} failed:", *cause[:8]]))
        return Path(folder, result_name).read_bytes()


def pdflatex(source: str, result: str = "pdf") -> bytes:
    """`result` is the ending of the file wanted: the PDF, or TeX's log."""
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error"]
    return _run(command, source, "page.tex", f"page.{result}")


def dot(source: str, format: str) -> bytes:
    resolution = ["-Gdpi=144"] if format == "png" else []
    return _run(["dot", f"-T{format}", *resolution, "-opicture"], source, "graph.dot", "picture")
