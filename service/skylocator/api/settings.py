"""The service's settings. Each is a flag of `skylocator serve` and a SKYLOCATOR_ environment variable."""

from pathlib import Path

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from skylocator.numerics.cores import usable_cores
from skylocator.options import Provider


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SKYLOCATOR_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", description="the address to bind")
    port: int = Field(8000, ge=0, le=65535, description="the port to bind")
    workers: int = Field(min(usable_cores(), 8), ge=1, description="computing processes: one a core, up to 8")
    model: Path | None = Field(None, description="an exported model, in place of the shipped one")
    provider: Provider = Field("auto", description="where the network runs; auto is CUDA if it starts")
    queue: int = Field(256, ge=0, description="requests that may wait for a worker before others get 503")
    timeout: float = Field(30, gt=0, description="seconds allowed for each of upload, queue and map")
    warm_up_timeout: float = Field(600, gt=0, description="seconds allowed for a worker to compile and warm up")
    token: SecretStr | None = Field(None, description="the bearer token that requests must carry")
