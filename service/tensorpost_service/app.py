"""The ASGI application."""

from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from tensorpost_tensors import __version__

from . import openapi
from .gateway import Gateway
from .routes import ROUTERS
from .service import Service
from .settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    """The whole service, for any ASGI server. Settings not given come from the `TENSORPOST_` variables."""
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
        exception_handlers={HTTPException: _leave_to_gateway},
    )
    routes = [route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute)]
    app.router.routes += routes
    app.add_route("/", _to_docs, include_in_schema=False)
    app.state.service = Service(settings or Settings())
    app.add_middleware(Gateway, service=app.state.service, routes=routes)
    openapi.complete(app)
    return app


async def _to_docs(request: Request) -> RedirectResponse:
    return RedirectResponse("docs")


async def _leave_to_gateway(request: Request, error: Exception) -> NoReturn:
    raise error
