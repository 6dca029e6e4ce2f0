"""Where the documented scripts are, and the data that some of them read."""

import os
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
needs_data = pytest.mark.skipif(
    not os.environ.get("SYMGRAD_DATA"), reason="SYMGRAD_DATA does not name the reference data"
)
