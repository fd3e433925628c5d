"""The limits that Linux's control groups put on this process, as a container, systemd or Slurm sets them."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def memory_limit(root: Path = _ROOT) -> int | None:
    """The most bytes that this process may use, if anything limits them."""
    folders = list(_folders(root, "memory"))
    limits = [_numbers(folder, name) for folder in folders for name in ("memory.max", "memory.limit_in_bytes")]
    return min((limit[0] for limit in limits if limit), default=None)


def core_limit(root: Path = _ROOT) -> int | None:
    """The cores that this process's quota of processor time amounts to, rounded up, if it has one."""
    files = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    quotas = [_numbers(folder, *names) for folder in _folders(root, "cpu") for names in files]
    return min((math.ceil(quota / period) for quota, period in filter(None, quotas) if quota > 0), default=None)


def _folders(root: Path, controller: str) -> Iterator[Path]:
    """The folder of this process's group and those of all groups above it, since the limits of each hold.

    A container often has its own group mounted at the top. The deeper folders are then absent, and give no limit.
    """
    groups = {"": "/", controller: "/"}  # version 2 has one tree, and version 1 has one for each controller
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups |= dict.fromkeys(groups.keys() & controllers.split(","), path)
    for tree, path in groups.items():
        group = PurePosixPath(path.lstrip("/"))
        yield from (root / "sys/fs/cgroup" / tree / each for each in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    try:
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    except (OSError, ValueError):  # no such file, or "max"
        return []
