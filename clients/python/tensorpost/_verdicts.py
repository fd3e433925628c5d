"""The server's judgement of a kernel's results."""

from typing import Any


class Verdict(dict[str, Any]):
    """The reply of `/verify`. It is true only if the candidate passed, and as text it explains why not."""

    @property
    def passed(self) -> bool:
        return bool(self["passed"])

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return str(self["explanation"])
