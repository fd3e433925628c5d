"""Programs: graphs of operators over typed placeholders, checked once and run on data of any size.

`graph` checks a document, and `routes` finds the stages that lead to some outputs. `stages` binds their nodes at a
run's sizes, `placement` cuts them into regions for the back ends, and `schedule` runs those. `runs` takes one request
through its stages, and `program` holds it all between runs.
"""

from .profile import Profile
from .program import Program, compile

__all__ = ["Profile", "Program", "compile"]
