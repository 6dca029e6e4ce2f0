"""What the runtime learns of the machine, and the upkeep of its cache."""

import math

import pytest

from symgrad.runtime.numba import linking, machine


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "800000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ({}, math.inf),
    ],
)
def test_the_tightest_quota_of_either_kind_of_control_group(files, quota, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "1:cpu:/pod/job\n0::/pod/job\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine._cpu_quota(tmp_path) == quota


@pytest.mark.parametrize(("quota", "threads"), [(math.inf, 64), (2.5, 2), (0.1, 1)])
def test_threads_stay_within_the_quota_unless_they_are_asked_for(quota, threads, monkeypatch):
    monkeypatch.setattr(machine, "_cpu_quota", lambda: quota)
    monkeypatch.setattr(machine, "_numba_setting", lambda name: 64)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert machine._usable_threads() == threads
    monkeypatch.setenv("NUMBA_NUM_THREADS", "64")
    assert machine._usable_threads() == 64


def test_a_cache_folder_is_bounded_and_a_file_counts_only_under_its_own_name(tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "_MOST_CACHED", 10)
    for number in range(25):
        assert linking._write_cached(tmp_path / f"kernel_{number:032x}.o", b"code")
    files = list(tmp_path.iterdir())
    assert 0 < len(files) <= 10
    assert linking._read_cached(files[0]) == b"code"
    assert linking._read_cached(files[0].rename(tmp_path / "other.o")) is None
