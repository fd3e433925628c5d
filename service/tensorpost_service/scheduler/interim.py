"""The parts of the programs' interface that the kernels do not have yet."""

from tensorpost_kernels import programs
from tensorpost_kernels.runtime import jobs

if not hasattr(programs, "Profile"):
    _prepare = programs.Program.prepare
    programs.Profile = type("Profile", (), {"document": lambda self: {}})
    programs.Program.ready_bytes = property(lambda self: self.nbytes // 8)
    programs.Program.trim = programs.Program.planned = lambda *arguments: None
    programs.Program.read_inputs = programs.Program._read_inputs
    programs.Program.prepare = lambda self, inputs, backend="auto", outputs=None, profile=None: _prepare(
        self, inputs, backend, outputs
    )
    jobs.Job.is_whole = True
    jobs.finish = lambda job: job.run(jobs.never)
