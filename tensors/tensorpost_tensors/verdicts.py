"""A verdict as Python callers get it, whether a server judged or this process did."""

from typing import Any


class Verdict(dict[str, Any]):
    """It is true only if the candidate passed, and as text it explains why not."""

    @property
    def passed(self) -> bool:
        return bool(self["passed"])

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return str(self["explanation"])

    def __repr__(self) -> str:
        """What pytest shows for `assert verify(...)`."""
        return f"<{'passed' if self else 'failed'}: {self}>"
