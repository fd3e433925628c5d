"""The service as a Ray Serve deployment. `deploy/ray/serve.yaml` scales it."""

import ray
from fastapi import FastAPI
from ray import serve
from threadpoolctl import threadpool_limits

from .app import create_app
from .settings import Settings


def _replica() -> FastAPI:
    """Built in each replica, within what Ray has set aside for it."""
    assigned = ray.get_runtime_context().get_assigned_resources()
    threads = max(1, int(assigned.get("CPU", 1)))
    # Ray listens on every address, so a replica needs a key, or leave to do without.
    settings = Settings(host="0.0.0.0", workers=1, threads=threads)
    if "memory" in assigned and "max_memory" not in settings.model_fields_set:
        settings.max_memory = int(assigned["memory"]) // 2
    threadpool_limits(threads)
    return create_app(settings)


app = serve.deployment(serve.ingress(_replica)(), name="Tensorpost").bind()
