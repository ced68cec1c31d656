"""How a worker is set up. Each field is also a `TUNEHUB_*` variable."""

from pathlib import Path

from pydantic import DirectoryPath, Field, PositiveFloat, PositiveInt, SecretStr

from tunehub._settings import Settings
from tunehub_core.devices import DeviceName
from tunehub_core.targets import DeviceKind
from tunehub_core.trials import Engine


class WorkerSettings(Settings):
    worker_token: SecretStr | None = None
    kind: DeviceKind | None = None
    engine: Engine | None = None
    index: int = Field(0, ge=0)
    python: Path | None = None
    wheels: DirectoryPath | None = None
    device_name: DeviceName | None = None
    threads: PositiveInt | None = None
    builders: PositiveInt | None = None
    health_file: Path | None = None
    seed: int | None = Field(None, ge=0)
    build_timeout: PositiveFloat | None = None
