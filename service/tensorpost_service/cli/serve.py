"""`tensorpost serve`."""

import inspect
import os
from typing import Annotated, Any, NoReturn

import typer
from pydantic import ByteSize, ValidationError
from pydantic.fields import FieldInfo

from ..settings import Settings

_METAVARS = {"host": "ADDRESS", "store": "DIR_OR_URL", "api_key": "KEY", "allow_origin": "URL", "no_auth": ""}
_METAVARS |= {
    "device": "DEVICE",
    "log_level": "LEVEL",
    "max_work": "OPERATIONS",
    "model": "NAME=FILE",
    "batch": "DIM",
    "warm": "SIZES",
}
_METAVARS |= dict.fromkeys(
    ["max_body", "max_json", "max_result", "max_memory", "max_device_memory", "max_store"], "SIZE"
)
_METAVARS |= {"tls_cert": "FILE", "tls_key": "FILE"}
_METAVARS |= dict.fromkeys(["client_timeout", "idle_timeout", "state_timeout", "shutdown_delay"], "SECONDS")


def serve(**flags: Any) -> None:
    """Run the server. Each flag is also a variable: --max-body is TENSORPOST_MAX_BODY. A size is 1048576 or 512MiB."""
    # Idle BLAS and OpenMP threads spin, and take cores from our own. The libraries read these as they load.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value not in (None, False, [])})
    except ValidationError as error:
        fault = error.errors()[0]
        _fail("".join(f"{_flag(str(name))}: " for name in fault["loc"]) + fault["msg"].removeprefix("Value error, "))

    from tensorpost_tensors.errors import TensorpostError

    from ..scheduler.preloading import put_models
    from ..server import workers as serving

    try:
        put_models(settings)
        serving.serve(settings)
    except (OSError, TensorpostError) as error:
        _fail(f"cannot start: {error}")


def _fail(message: str) -> NoReturn:
    typer.echo(f"tensorpost serve: {message}", err=True)
    raise typer.Exit(2)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _as_typed(value: Any, metavar: str) -> str:
    if metavar == "SIZE":
        return ByteSize(value).human_readable().replace(".0", "")
    return value if isinstance(value, str) else f"{value:g}"


def _option(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text here, for `Settings` to read flags and variables alike."""
    kind: Any = bool if field.annotation is bool else list[str] if field.annotation == list[str] else str
    metavar = _METAVARS.get(name, "N")
    has_default = kind is str and not field.default_factory and field.default is not None
    shown = has_default and _as_typed(field.default, metavar)
    option = typer.Option(_flag(name), help=field.description, metavar=metavar, show_default=shown)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


_OPTIONS = [_option(name, field) for name, field in Settings.model_fields.items()]
serve.__signature__ = inspect.Signature(_OPTIONS)  # type: ignore[attr-defined]
serve.__annotations__ = {option.name: option.annotation for option in _OPTIONS}

COMMANDS = [serve]
