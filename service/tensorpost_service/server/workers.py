"""Running the application on uvicorn: the socket, the workers, and a shutdown that loses nothing."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import multiprocessing
import os
import platform
import signal
import socket
import ssl
import sys
import time
from functools import partial
from multiprocessing.connection import Connection
from types import FrameType

import uvicorn
from threadpoolctl import threadpool_limits

from tensorpost_kernels.runtime import machine
from tensorpost_tensors import buffers

from ..app import describe_routes
from ..gateway import Gateway
from ..settings import Settings
from ..store import open_store
from ..telemetry.logs import configure_logging, log
from ..telemetry.metrics import SHARED_FOLDER
from ..telemetry.totals import Reporter
from ..worker import Worker
from .connection import BoundedProtocol
from .supervisor import Supervisor

_BACKLOG = 2048
_TICKS_TO_IDLE = 100  # ten seconds
_SWITCH_SECONDS = 0.0002  # how long the event loop may have to wait for the GIL
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    if settings.tls_cert:  # what can fail fails here, once, and not in each worker
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key)
    open_store(settings.store, settings.max_store)
    _allow_more_files()
    with _listen(settings) as listener:
        configure_logging(settings.log_level)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"
        log.info("listening on %s, with its API at %s/docs", url, url, extra={"fields": {"url": url}})
        if settings.workers == 1:
            _prepare(settings).run([listener])
        else:
            os.environ.pop(SHARED_FOLDER, None)
            Supervisor(partial(_work_as_child, settings, listener), settings.workers).run(listener.close)
    log.info("stopped")


def _allow_more_files() -> None:
    """Each connection and each mapped tensor holds a descriptor, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536) if hard > 0 else 65536), hard))


def _return_freed_memory() -> None:
    """Left alone, glibc keeps each thread's freed temporaries, and they add up to more than the budget."""
    if _HAS_GLIBC:
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for option, value in {trim_threshold: 8 * 2**20, mmap_threshold: 2 * 2**20, arena_max: 2}.items():
            ctypes.CDLL(None).mallopt(option, value)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server((settings.host, settings.port), family=family, backlog=_BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # lets the kernel drop what it holds for a peer that never reads
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(2000 * settings.client_timeout))
    return listener


class _Server(uvicorn.Server):
    """Keeps its port open while it drains, so that /readyz and late callers get a 503."""

    def __init__(self, config: uvicorn.Config, worker: Worker) -> None:
        super().__init__(config)
        self.worker = worker
        self.closes_at = 0.0
        self.calls_seen = self.changes_seen = 0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.worker.draining:
            self.worker.draining = True
            self.closes_at = time.monotonic() + self.worker.settings.shutdown_delay * (sig == signal.SIGTERM)
        elif sig == signal.SIGINT:  # Ctrl-C, again
            os._exit(128 + sig)

    async def on_tick(self, counter: int) -> bool:
        await super().on_tick(counter)
        self.worker.metrics.sample()
        self.worker.programs.watch()
        changes = self.worker.programs.loads.total() + self.worker.programs.drops.total()
        if changes != self.changes_seen and _HAS_GLIBC:  # a program's many arrays leave holes all over the heap
            self.changes_seen = changes
            await asyncio.to_thread(ctypes.CDLL(None).malloc_trim, 0)
        if counter % _TICKS_TO_IDLE == 0:
            if self.calls_seen == self.worker.calls_run:
                buffers.release_idle()
            self.calls_seen = self.worker.calls_run
        if (
            (supervisor := multiprocessing.parent_process())
            and self.worker.settings.workers > 1
            and not supervisor.is_alive()
        ):
            self.handle_exit(signal.SIGTERM, None)
        return self.worker.draining and not self.worker.admitted and time.monotonic() >= self.closes_at


def _prepare(settings: Settings) -> _Server:
    _return_freed_memory()
    worker = Worker(settings)
    config = uvicorn.Config(
        Gateway(describe_routes(), worker),  # outermost, where FastAPI's own middleware costs a call nothing
        http=partial(BoundedProtocol, client_timeout=settings.client_timeout),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=settings.idle_timeout,  # type: ignore[arg-type]
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    threadpool_limits(machine.threads())
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # a full collection need not walk all that was imported
    return _Server(config, worker)


def _work_as_child(settings: Settings, listener: socket.socket, answers: Connection, asks: Connection) -> None:
    configure_logging(settings.log_level)
    try:
        server = _prepare(settings)
    except Exception as error:
        asks.send(str(error) or repr(error))
        raise
    else:
        metrics = server.worker.metrics
        metrics.total = Reporter(answers, asks, metrics.own).total
        asks.send(None)
        server.run([listener])
    finally:
        logging.shutdown()
