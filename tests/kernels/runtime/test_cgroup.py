import pytest

from tensorpost_kernels.runtime import cgroup

GIB = 2**30
TREES = {
    "a systemd unit": (
        "0::/system.slice/app.service",
        {"system.slice/app.service/memory.max": GIB, "system.slice/app.service/cpu.max": "200000 100000"},
        (GIB, 2),
    ),
    "a tighter parent": (
        "0::/a/b",
        {"a/memory.max": GIB, "a/b/memory.max": 2 * GIB, "a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"},
        (GIB, 1),
    ),
    "a container": ("0::/", {"memory.max": GIB, "cpu.max": "250000 100000"}, (GIB, 3)),
    "version 1 under Slurm": (
        "5:memory:/slurm/job:1/step\n3:cpu,cpuacct:/slurm\n2:cpuset:/other\n0::/",
        {
            "memory/slurm/job:1/memory.limit_in_bytes": GIB,
            "memory/slurm/job:1/step/memory.limit_in_bytes": 2**63 - 4096,
            "cpu/slurm/cpu.cfs_quota_us": 400000,
            "cpu/slurm/cpu.cfs_period_us": 100000,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
        },
        (GIB, 4),
    ),
    "version 1 with its own group on top": ("5:memory:/docker/1f", {"memory/memory.limit_in_bytes": GIB}, (GIB, None)),
    "a neighbour's limit": ("0::/a", {"a/memory.max": "max", "b/memory.max": GIB}, (None, None)),
}


@pytest.mark.parametrize(("groups", "files", "limits"), TREES.values(), ids=TREES)
def test_the_least_limit_from_our_group_up_holds(tmp_path, groups, files, limits):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": files[name] for name in files}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (cgroup.memory_limit(tmp_path), cgroup.core_limit(tmp_path)) == limits


def test_a_system_without_groups_has_no_limit(tmp_path):
    assert (cgroup.memory_limit(tmp_path), cgroup.core_limit(tmp_path)) == (None, None)
