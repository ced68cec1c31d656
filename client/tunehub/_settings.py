"""Settings. Each is a `TUNEHUB_*` variable, which an option on the command line overrides."""

import os
from pathlib import Path
from typing import Any, Literal, Self, get_args

import platformdirs
from pydantic import (
    Field,
    PositiveFloat,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from tunehub_core.errors import InputError

_PREFIX = "TUNEHUB_"


def local_path(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. Path.expanduser would raise for a file named `~draft`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_path(annotation: object) -> bool:
    return annotation is Path or any(map(is_path, get_args(annotation)))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)

    server: str | None = None
    token: SecretStr | None = None
    data_dir: Path = platformdirs.user_data_path("tunehub")
    cache_dir: Path = platformdirs.user_cache_path("tunehub")
    log_format: Literal["text", "json"] = "text"

    @field_validator("*", mode="before")
    @classmethod
    def _expand_home(cls, value: object, info: ValidationInfo) -> object:
        """No shell has done so for a variable from a unit file, a CI's settings or quotes."""
        wants_path = is_path(cls.model_fields[info.field_name or ""].annotation)
        return local_path(value) if wants_path and isinstance(value, str | Path) else value

    @classmethod
    def load(cls, **options: Any) -> Self:
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            source = (
                f"--{name.replace('_', '-')}"
                if options.get(name) is not None
                else _PREFIX + name.upper()
            )
            raise InputError(f"{source} is not valid: {first['msg']}.") from None

    def secret(self, name: str) -> str | None:
        """A secret setting, which can also be in the file that `TUNEHUB_NAME_FILE` names."""
        variable = f"{_PREFIX}{name.upper()}_FILE"
        if value := getattr(self, name):
            return str(value.get_secret_value()).strip()
        if not (path := os.environ.get(variable)):
            return None
        try:
            text = local_path(path).read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise InputError(
                f"Cannot read {path}, which {variable} names: {error.strerror}."
            ) from None
        if not text:
            raise InputError(f"{path}, which {variable} names, is empty. Put the secret into it.")
        return text


class ServerSettings(Settings):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    redis: SecretStr | None = None
    worker_redis: SecretStr | None = None
    worker_token: SecretStr | None = None
    open_reading: bool = False
    lease_seconds: PositiveFloat = 12
