"""The ASGI application."""

from fastapi import FastAPI, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from tensorpost_tensors import __version__

from .gateway import Gateway
from .routes import ROUTES, openapi
from .scheduler.preloading import put_models
from .settings import Settings
from .worker import Worker


def create_app(settings: Settings | None = None) -> FastAPI:
    """The whole service, for any ASGI server. Settings not given come from the `TENSORPOST_` variables.

    HTTP routes that are added to it need the key too.
    """
    app = describe_routes()
    put_models(settings := settings or Settings())
    app.state.worker = Worker(settings)
    app.add_middleware(Gateway, worker=app.state.worker)
    return app


def describe_routes() -> FastAPI:
    """An application that documents the routes. It needs a `Gateway` before it to run them."""
    app = FastAPI(
        title="tensorpost",
        version=__version__,
        description=openapi.INTRODUCTION,
        servers=[{"url": "."}],
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.router.routes += ROUTES
    app.add_route("/", _to_docs, include_in_schema=False)
    app.add_route("/docs", _docs, include_in_schema=False)
    app.mount("/docs/static", StaticFiles(packages=[("fastapi_offline", "static")]))
    openapi.complete(app)
    return app


async def _to_docs(request: Request) -> RedirectResponse:
    return RedirectResponse("docs")


async def _docs(request: Request) -> HTMLResponse:
    """Swagger UI, from this server and not from the internet. Its links are relative, to work under a proxy's path."""
    return get_swagger_ui_html(
        title="tensorpost",
        openapi_url="openapi.json",
        swagger_js_url="docs/static/swagger-ui-bundle.js",
        swagger_css_url="docs/static/swagger-ui.css",
        swagger_favicon_url="docs/static/favicon.png",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
