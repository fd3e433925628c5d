"""Programs: graphs of operators over typed placeholders, checked once and run on data of any size.

`graph` checks a document. `stages` binds its nodes at a run's sizes, `placement` cuts them into regions for the back
ends, and `schedule` runs those. `program` holds it all between runs.
"""

from .profile import Profile
from .program import Program, compile

__all__ = ["Profile", "Program", "compile"]
