"""Settings. Each is a `TUNEHUB_*` variable, which an option on the command line overrides."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

import platformdirs
from pydantic import SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from tunehub_apply.files import local_path, secret_in_file
from tunehub_core.errors import InputError

_PREFIX = "TUNEHUB_"


def _is_path(annotation: object) -> bool:
    return annotation is Path or any(map(_is_path, get_args(annotation)))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)

    server: str | None = None
    token: SecretStr | None = None
    worker_token: SecretStr | None = None
    data_dir: Path = platformdirs.user_data_path("tunehub")
    cache_dir: Path = platformdirs.user_cache_path("tunehub")
    log_format: Literal["text", "json"] = "text"

    @field_validator("*", mode="before")
    @classmethod
    def _expand_home(cls, value: object, info: ValidationInfo) -> object:
        """No shell has done so for a variable from a unit file, a CI's settings or quotes."""
        wants_path = _is_path(cls.model_fields[info.field_name or ""].annotation)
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
        if value := getattr(self, name):
            return str(value.get_secret_value()).strip()
        return secret_in_file(f"{_PREFIX}{name.upper()}_FILE")
