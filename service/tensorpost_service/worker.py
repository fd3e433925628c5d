"""What the requests of one worker share."""

from tensorpost_kernels.runtime import machine
from tensorpost_tensors import buffers

from .scheduler.admission import Admission
from .scheduler.batches import Batcher
from .scheduler.preloading import load_models
from .scheduler.ready import ReadyPrograms
from .scheduler.states import States
from .settings import Settings
from .store import open_store
from .telemetry.metrics import Metrics

_MOST_POOLED_BYTES = 2**30


class Worker:
    """The settings, the store, and this worker's share of the machine."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = open_store(settings.store, settings.max_store)
        threads = max(1, (settings.threads or machine.usable_cores()) // settings.workers)
        machine.set_threads(threads)

        sixteenth = settings.max_memory // settings.workers // 16
        buffers.max_idle_bytes = min(sixteenth, _MOST_POOLED_BYTES)
        self.admission = Admission(
            14 * sixteenth, sixteenth, 12 * sixteenth, threads, settings.max_queue, settings.max_work
        )
        self.programs = ReadyPrograms(self.store, self.admission, max_plan_bytes=2 * sixteenth)
        self.states = States(self.admission, 8 * sixteenth, settings.state_timeout)
        self.batcher = Batcher(self.admission)
        self.max_structure_bytes = min(4 * settings.max_json, 4 * sixteenth)

        self.metrics = Metrics(self.admission, self.programs, self.states, self.batcher)
        self.admitted = self.calls_run = 0
        self.draining = False
        load_models(settings, self.store, self.programs)
