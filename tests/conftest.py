import gc
import os
from collections import Counter

import pytest

# Tests run side by side, and BLAS threads that wait for a busy core can take minutes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# As the command line does: deriving makes very many objects, and next to no garbage.
gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a costly test's cases, the second of every four is in the suite. The others are long."""
    counts = Counter()
    for item in items:
        if item.get_closest_marker("costly"):
            counts[item.function] += 1
            if counts[item.function] % 4 != 2:
                item.add_marker(pytest.mark.long)


def pytest_collection_finish():
    """What the imports made stays to the end, so no collection need look at it again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    """With SYMGRAD_NO_SKIPS set, a missing program or data folder is a failure."""
    if report.skipped and os.environ.get("SYMGRAD_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
