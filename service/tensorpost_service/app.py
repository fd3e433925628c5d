"""The ASGI application."""

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from tensorpost_tensors import __version__

from .gateway import Gateway
from .routes import ROUTES, openapi
from .settings import Settings
from .worker import Worker


def create_app(settings: Settings | None = None) -> FastAPI:
    """The whole service, for any ASGI server. Settings not given come from the `TENSORPOST_` variables."""
    app = describe_routes()
    app.state.worker = Worker(settings or Settings())
    app.add_middleware(Gateway, worker=app.state.worker)
    return app


def describe_routes() -> FastAPI:
    """An application that documents the routes. It needs a `Gateway` before it to run them."""
    app = FastAPIOffline(  # FastAPI, with Swagger UI served from here and not from the internet
        title="tensorpost",
        version=__version__,
        description=openapi.INTRODUCTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_oauth2_redirect_url="/docs/oauth2-redirect",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.router.routes += ROUTES
    app.add_route("/", _to_docs, include_in_schema=False)
    openapi.complete(app)
    return app


async def _to_docs(request: Request) -> RedirectResponse:
    return RedirectResponse("docs")
