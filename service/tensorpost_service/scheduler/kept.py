"""Memory that outlives a request, and is given up when requests need the room. All of it runs on the event loop."""

import time


class Resident:
    """Something that is kept in memory. It stays for as long as it has `users`."""

    nbytes = users = 0
    spare_bytes = 0
    """What `trim` can free."""
    used_at = 0.0
    grace_seconds = 0.0
    """For this long after a use, it yields only to a request that could get its memory in no other way."""

    def trim(self, nbytes: int) -> int:
        """Free about `nbytes` of what is quick to make again, and return what is then held."""
        return self.nbytes

    def evict(self) -> None:
        """Make its owner forget it, and remove it from `Kept`."""
        raise NotImplementedError


class Kept:
    """All residents of a worker, the least recently used first."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._residents: dict[Resident, None] = {}

    def touch(self, resident: Resident, nbytes: int) -> None:
        """Note that a resident, which may be new, was used just now and holds `nbytes`."""
        self.remove(resident)
        self._residents[resident] = None
        resident.nbytes, resident.used_at = nbytes, time.monotonic()
        self.nbytes += nbytes

    def remove(self, resident: Resident) -> None:
        if resident in self._residents:
            del self._residents[resident]
            self.nbytes -= resident.nbytes

    def give_up(self, nbytes: int, *, urgently: bool) -> bool:
        """Free `nbytes`, or nothing if that much cannot be had. Spare bytes go first, and then whole residents."""
        goal, now = self.nbytes - nbytes, time.monotonic()
        if goal < 0:
            return False
        unused = [each for each in self._residents if not each.users]
        idle = [each for each in unused if now >= each.used_at + each.grace_seconds]
        if urgently:
            idle += sorted(set(unused).difference(idle), key=lambda each: (each.grace_seconds, each.used_at))
        trimmable = [each for each in self._residents if each.spare_bytes]
        if sum(each.spare_bytes for each in trimmable) + sum(each.nbytes - each.spare_bytes for each in idle) < nbytes:
            return False
        for resident in trimmable:
            if self.nbytes > goal:
                held = resident.trim(self.nbytes - goal)
                self.nbytes, resident.nbytes = self.nbytes + held - resident.nbytes, held
        for resident in idle:
            if self.nbytes > goal:
                resident.evict()
        return self.nbytes <= goal
