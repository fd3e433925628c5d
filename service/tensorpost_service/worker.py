"""What the requests of one worker share."""

from tensorpost_kernels.backends import cuda
from tensorpost_kernels.backends.interface import BACKENDS
from tensorpost_kernels.runtime import machine
from tensorpost_tensors import buffers

from .scheduler.admission import Admission
from .scheduler.batches import Batcher
from .scheduler.preloading import load_models
from .scheduler.ready import ReadyPrograms
from .scheduler.states import States
from .settings import Settings
from .store import open_store
from .telemetry.logs import log
from .telemetry.metrics import Metrics

_MOST_POOLED_BYTES = 2**30


class Worker:
    """The settings, the store, and this worker's share of the machine."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = open_store(settings.store, settings.max_store)
        threads = max(1, (settings.threads or machine.usable_cores()) // settings.workers)
        machine.set_threads(threads)
        _choose_device(settings)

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


def _choose_device(settings: Settings) -> None:
    share = settings.max_device_memory and max(1, settings.max_device_memory // settings.workers)
    cuda.configure(auto=settings.device == "cuda", max_bytes=share)
    if settings.device == "cuda" and (reason := BACKENDS["cuda"].status().reason):
        log.warning("--device cuda: everything runs on the processor, because the GPU cannot be used: %s", reason)
