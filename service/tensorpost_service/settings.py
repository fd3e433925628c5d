"""Every setting of the server. Each is a flag of `tensorpost serve` and a `TENSORPOST_` variable."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    FilePath,
    SecretStr,
    TypeAdapter,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

_ORIGIN = re.compile(r"https?://[^/\s*]+")
_BYTE_SIZE = TypeAdapter(ByteSize)
_LEAST_WORKER_BYTES = 2**20

Size = Annotated[int, BeforeValidator(lambda value: _read_size(value)), Field(gt=0)]


def _read_size(value: object) -> int:
    try:
        return int(_BYTE_SIZE.validate_python(value))
    except ValueError:
        raise ValueError(f"expected a size such as 1048576 or 512MiB, but got {value!r}") from None


def _usable_memory() -> int:
    """The machine's memory, or the limit of this process's container or control group if that is lower."""
    from tensorpost_kernels.runtime import cgroup  # only here, so that --help need not load the kernels

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**33
    return min(physical, cgroup.memory_limit() or physical)


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return f".{host}".lower().removesuffix(".").endswith(".localhost")


class Settings(BaseSettings):
    """What a server listens on, whom it lets in, and how much it takes on."""

    model_config = SettingsConfigDict(env_prefix="TENSORPOST_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = Field(
        default="127.0.0.1", description="The address to listen on. Beyond loopback it needs a key or --no-auth."
    )
    port: int = Field(default=8000, ge=0, le=65535, description="The port to listen on. 0 takes a free one.")
    workers: int = Field(default=1, ge=1, description="Processes, which divide the threads and the memory among them.")
    threads: int | None = Field(
        default=None, ge=1, description="Threads for kernels, in all. Default: the usable cores."
    )
    device: Literal["cpu", "cuda"] = Field(
        default="cpu", description="cpu or cuda. With cuda, the back end auto gives the GPU what it can run."
    )
    store: str = Field(
        default_factory=lambda: str(platformdirs.user_data_path("tensorpost") / "store"),
        description="The folder or s3:// URL for stored tensors and programs. Default: in the user's data folder.",
    )

    model: Annotated[list[str], NoDecode] = Field(
        default=[], description="An ONNX file to store as a program and make ready at the start. Repeatable."
    )
    batch: str | None = Field(default=None, description="The dimension along which waiting calls of a --model join.")
    warm: str | None = Field(
        default=None, description="Sizes at which each --model runs before the first call, as in batch=1,length=16."
    )

    api_key: SecretStr | None = Field(
        default=None, description="The key that callers send as Authorization: Bearer KEY."
    )
    no_auth: bool = Field(default=False, description="Listen beyond loopback without a key.")
    allow_origin: Annotated[list[str], NoDecode] = Field(
        default=[], description="A site whose pages may call. Repeatable."
    )
    tls_cert: FilePath | None = Field(default=None, description="Serve HTTPS with this PEM certificate chain.")
    tls_key: FilePath | None = Field(
        default=None, description="The certificate's private key, if it is in its own file."
    )

    max_body: Size = Field(default=2**30, description="The largest request body, after any inflating.")
    max_json: Size = Field(default=32 * 2**20, description="The largest JSON body.")
    max_result: Size = Field(
        default_factory=lambda given: given.get("max_body", 1),
        description="The most bytes of tensors that one call may produce. Default: as --max-body.",
    )
    max_work: float = Field(
        default=4e12, gt=0, allow_inf_nan=False, description="The most arithmetic operations in one call."
    )
    max_memory: Size = Field(
        default_factory=lambda: _usable_memory() // 2,
        description="The memory for requests, ready programs and states. Default: half of what may be used.",
    )
    max_device_memory: Size | None = Field(
        default=None, description="The most GPU memory to use, over all workers. Default: 90% of the card."
    )
    max_store: Size = Field(default=64 * 2**30, description="The most that the store may hold.")
    max_queue: int | None = Field(
        default=None,
        ge=0,
        description="How many large calls may wait in each worker. Default: as many as come to --max-work together.",
    )
    state_timeout: float = Field(default=300, gt=0, description="Seconds that a run's state waits for the next run.")

    client_timeout: float = Field(
        default=10, gt=0, description="Seconds that a client may take over its headers, or over one MiB."
    )
    idle_timeout: float = Field(
        default_factory=lambda given: max(75, given.get("client_timeout", 0)),
        gt=0,
        description="Seconds that a connection stays open between requests. Default: 75, or --client-timeout if more.",
    )
    shutdown_delay: float = Field(
        default=1, ge=0, description="The least seconds that /readyz fails before the port closes."
    )
    log_level: Literal["info", "warning", "error"] = Field(default="info", description="info, warning or error.")

    @property
    def model_files(self) -> dict[str, Path]:
        return {name: Path(file) for name, _, file in (entry.partition("=") for entry in self.model)}

    @field_validator("model", mode="before")
    @classmethod
    def _read_models(cls, given: str | list[str]) -> list[str]:
        """A variable lists them with commas. Each comes out as NAME=FILE."""
        files: dict[str, Path] = {}
        for entry in filter(None, map(str.strip, given.split(",") if isinstance(given, str) else given)):
            name, named, file = entry.partition("=")
            path = Path(file if named else entry).expanduser()  # a shell leaves the ~ after NAME= as it is
            if not path.is_file():
                raise ValueError(f"expected NAME=FILE, but there is no file {str(path)!r}")
            if files.setdefault(name := name if named else path.stem, path) != path:
                raise ValueError(f"two models are named {name!r}. Give each its own name, as NAME=FILE")
        return [f"{name}={path}" for name, path in files.items()]

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Kubernetes sets TENSORPOST_PORT to a URL in every pod, once a service is named tensorpost."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port

    @field_validator("api_key")
    @classmethod
    def _read_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        if not (text := key.get_secret_value().strip()):  # a key read from a file often ends in a line break
            raise ValueError("the key is empty")
        return SecretStr(text)

    @field_validator("allow_origin", mode="before")
    @classmethod
    def _read_origins(cls, given: str | list[str]) -> list[str]:
        origins = []
        for text in (given if isinstance(given, str) else ",".join(given)).replace(",", " ").split():
            if not _ORIGIN.fullmatch(origin := text.lower().removesuffix("/")):
                raise ValueError(f"expected a site such as https://app.example.com, but got {text!r}")
            origins.append(origin.removesuffix(":443" if origin.startswith("https") else ":80"))  # as browsers write it
        return origins

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if not (is_loopback(self.host) or self.api_key or self.no_auth):
            cure = "Set --api-key (or TENSORPOST_API_KEY), or --no-auth (TENSORPOST_NO_AUTH=1) to let them all in"
            raise ValueError(f"other machines can reach {self.host!r}. {cure}")
        if (self.batch or self.warm) and not self.model:
            raise ValueError("--batch and --warm need --model. For a program that is put, give them to the put")
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        if self.max_memory < self.workers * _LEAST_WORKER_BYTES:
            raise ValueError("--max-memory must leave each worker at least 1MiB")
        return self
