"""The free memory respects every control group above the process, on mock trees of their files."""

import sys

import pytest

from fastsvm._native.resources import free_memory

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="writes POSIX paths")

NO_LIMIT = 2**63 - 4096  # as version 1 writes it
V2_MOUNT = "30 1 0:26 {top} {point} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNT = "40 1 0:36 {top} {point} rw - cgroup cgroup rw,hugetlb,memory"


def v2(limit, use, cached=0, high="max"):
    stat = f"anon {use - cached}\nactive_file {cached // 2}\ninactive_file {cached // 2}"
    return {"max": limit, "high": high, "current": use, "stat": stat}


def v1(limit, use, cached=0, inherited=NO_LIMIT):
    stat = f"inactive_file 0\nhierarchical_memory_limit {inherited}\ntotal_inactive_file {cached}"
    return {"limit_in_bytes": limit, "usage_in_bytes": use, "stat": stat}


def write_groups(point, groups):
    for group, files in groups.items():
        (point / group).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (point / group / f"memory.{name}").write_text(f"{text}\n")


# The mount, the group that it shows, /proc/self/cgroup, the groups, and the bytes that are free.
CASES = {
    "own group": (V2_MOUNT, "/", "0::/a/b", {"a": v2("max", 900), "a/b": v2(800, 300)}, 500),
    "ancestor": (V2_MOUNT, "/", "0::/a/b/c", {"a": v2(800, 700), "a/b/c": v2(600, 100)}, 100),
    "not a sibling": (V2_MOUNT, "/", "0::/a", {"a": v2(800, 300), "b": v2(10, 0)}, 500),
    "namespace": (V2_MOUNT, "/", "0::/", {".": v2(800, 300)}, 500),
    "memory.high": (V2_MOUNT, "/", "0::/a", {"a": v2(800, 300, high=400)}, 100),
    "above memory.high": (V2_MOUNT, "/", "0::/a", {"a": v2("max", 500, high=400)}, 0),
    "cached files": (V2_MOUNT, "/", "0::/a", {"a": v2(800, 790, cached=600)}, 610),
    "colon in a name": (V2_MOUNT, "/", "0::/a:b", {"a:b": v2(800, 300)}, 500),
    "Slurm on version 1": (
        V1_MOUNT, "/", "5:cpu:/other\n4:hugetlb,memory:/job/step\n0::/",
        {".": v1(NO_LIMIT, 5000), "job": v1(800, 700, 200), "job/step": v1(NO_LIMIT, 100)}, 300,
    ),
    "container without a namespace": (
        V1_MOUNT, "/docker/1", "4:memory:/docker/1/a", {".": v1(800, 300), "a": v1(400, 200)}, 200,
    ),
    "hidden ancestor": (V1_MOUNT, "/a/b", "4:memory:/a/b", {".": v1(NO_LIMIT, 300, 0, 800)}, 500),
    "outside the namespace": (V2_MOUNT, "/", "0::/../b", {".": v2(800, 300)}, None),
    "outside the mount": (V1_MOUNT, "/a", "4:memory:/b", {".": v1(800, 300)}, None),
    "damaged files": (V2_MOUNT, "/", "0::/a\nnonsense", {"a": {"max": "", "stat": "?"}}, None),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_the_tightest_group_decides(tmp_path, case):
    mount, top, membership, groups, expected = CASES[case]
    point = tmp_path / "mount point"
    write_groups(point, groups)
    mount = mount.format(top=top, point=str(point).replace(" ", r"\040"))
    (tmp_path / "mountinfo").write_text(f"1 0 8:1 / / rw - ext4 /dev/root rw\n{mount}\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    free = free_memory(tmp_path / "absent", tmp_path)
    assert free > 10**6 if expected is None else free == expected


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ({".": {"max": 8000, "current": 3000}}, 5000),
        # Without memory.stat, some of the use is taken to be cached files.
        ({"memory": {"limit_in_bytes": 8000, "usage_in_bytes": 7900}}, 1000),
    ],
)
def test_the_usual_mounts_are_read_without_proc(tmp_path, groups, expected):
    write_groups(tmp_path, groups)
    assert free_memory(tmp_path, tmp_path / "absent") == expected
