"""Settings, read once from `VOXSCREEN_*` environment variables and passed in."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import platformdirs
from pydantic import (
    BeforeValidator,
    Field,
    HttpUrl,
    ModelWrapValidatorHandler,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from voxscreen.choices import Role
from voxscreen.errors import BadInput


def _origins(value: str | list[str]) -> list[str]:
    """Write each as a browser does: in lower case, without a default port or a last slash."""
    urls = [HttpUrl(text) for text in (value.replace(",", " ").split() if isinstance(value, str) else value)]
    if any(url.path != "/" or url.query or url.fragment or url.username or "*" in str(url) for url in urls):
        raise ValueError("name each origin in full and without a path, as in https://portal.example.org")
    return [str(url).removesuffix("/") for url in urls]


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


Origins = Annotated[list[str], NoDecode, BeforeValidator(_origins)]


class ScoringSettings(BaseSettings):
    """What scoring and training need, with or without the service."""

    model_config = SettingsConfigDict(env_prefix="VOXSCREEN_", env_ignore_empty=True, frozen=True)

    cache_dir: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("voxscreen"),
        description="Converted Whisper models and their self-checks. Default: the platform's user cache folder.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field(default="auto", description="`auto` takes a GPU if there is one.")
    whisper_engine: Literal["auto", "portable"] = Field(
        default="auto",
        description="`auto` takes the fastest engine for the hardware; `portable` always takes CTranslate2.",
    )
    speaker_model: str | None = Field(
        default=None,
        description="A stronger model to tell voices apart, such as CAM++: an ONNX file, its folder, or "
        "`OWNER/MODEL/FILE[@REVISION]` on the hub. Unset: the encoder in the package.",
    )
    batch_size: int = Field(default=8, ge=1, description="Segments that go through the models at once.")
    max_audio_s: float = Field(default=3 * 3600, gt=0, description="The longest recording, all its files together.")
    min_speech_s: float = Field(default=20, gt=0, description="The least speech of the patient that gives a result.")
    min_bandwidth_hz: float | None = Field(
        default=None,
        ge=0,
        description="Training leaves out narrower speech, and bundles of formats 1 and 2 refuse it. Later bundles "
        "carry their own limit. Unset: 5000, or in training 3000 for a corpus of telephone calls.",
    )

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_variable(cls, values: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(values)
        except ValidationError as error:
            flaws = (f"VOXSCREEN_{str(flaw['loc'][0]).upper()}: {flaw['msg']}." for flaw in error.errors())
            raise BadInput(" ".join(flaws)) from None


class Settings(ScoringSettings):
    """What the api and the workers need besides."""

    data_dir: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("voxscreen"),
        description="The SQLite database, the vault and working files. Default: the platform's user data folder.",
    )
    key_dir: Path = Field(
        default_factory=lambda: platformdirs.user_config_path("voxscreen-keys"),
        description="The master keys; never inside the data folder. "
        "Default: `voxscreen-keys` in the platform's user configuration folder.",
    )
    database_url: SecretStr | None = Field(
        default=None, description="`postgresql://user:password@host/name`. Unset: SQLite in the data folder."
    )
    broker_url: SecretStr | None = Field(
        default=None, description="`redis://:password@host:6379/0`. Unset: `serve` runs a worker of its own."
    )
    s3_bucket: str | None = Field(default=None, description="The bucket of the vault. Unset: a folder in the data.")
    s3_endpoint_url: str | None = Field(default=None, description="The S3 server. Unset: Amazon's.")
    s3_region: str = Field(default="us-east-1", description="The bucket's region.")
    s3_access_key: SecretStr | None = Field(
        default=None, description="Unset: AWS's usual sources, such as an IAM role."
    )
    s3_secret_key: SecretStr | None = Field(default=None, description="Goes with the access key.")

    max_upload_bytes: int = Field(default=2 * 2**30, gt=0, le=4 * 2**30, description="The largest upload.")
    max_files: int = Field(default=200, ge=1, description="The most `audio` parts in one upload.")
    max_queued: int = Field(default=1000, ge=1, description="The most screenings that one clinic may have waiting.")
    max_pending_bytes: int = Field(
        default=20 * 2**30, gt=0, description="The room for one clinic's resumable uploads that are not yet screenings."
    )
    upload_expiry_days: float = Field(
        default=7, gt=0, description="How long after its last byte such an upload is deleted; at most the retention."
    )
    upload_timeout_s: float = Field(default=30, gt=0, description="How long a request's body may stall.")
    audio_retention_days: float = Field(
        default=30, gt=0, le=36_500, description="How long after its upload a recording is deleted. The result stays."
    )
    transcript_retention_days: float | None = Field(
        default=None, gt=0, le=36_500, description="How long after the upload its words are deleted. Unset: never."
    )
    result_retention_days: float | None = Field(
        default=None, gt=0, le=36_500, description="How long after its upload a screening is erased. Unset: never."
    )

    session_idle_s: float = Field(
        default=1800, gt=0, le=10**8, description="How long a browser stays signed in without being used."
    )
    session_max_s: float = Field(default=12 * 3600, gt=0, le=10**8, description="How long it stays signed in at most.")
    local_accounts: bool = Field(default=True, description="Whether people may sign in with a password of their own.")
    public_url: HttpUrl | None = Field(
        default=None, description="The address that browsers use for the service. Single sign-on needs it."
    )
    oidc_issuer: str | None = Field(
        default=None, description="The OpenID Connect provider's issuer URL. Unset: no single sign-on."
    )
    oidc_client_id: str | None = Field(default=None, description="Required with an issuer.")
    oidc_client_secret: SecretStr | None = Field(default=None, description="Unset: a public client.")
    oidc_scopes: str = Field(default="openid profile email", description="Add any that release the claims below.")
    oidc_name_claim: str = Field(default="preferred_username", description="The user's name; failing that, `email`.")
    oidc_clinic_claim: str = Field(default="clinic", description="The user's clinics. A dot reaches into an object.")
    oidc_role_claim: str = Field(default="role", description="Their roles: each `ROLE` or `CLINIC:ROLE`.")
    oidc_role_map: Annotated[dict[str, str], NoDecode, BeforeValidator(_from_json)] = Field(
        default_factory=dict,
        description='What the role claim\'s own values stand for, as JSON: `{"psy-staff": "North:clinician"}`. '
        "Unset: they are read as they are.",
    )
    cors_origins: Origins = Field(
        default_factory=list,
        description="Origins whose pages may call the API with a key, separated by commas. Unset: none.",
    )
    webhook_origins: Origins = Field(
        default_factory=list,
        description="The only origins that webhooks may go to, such as `https://portal.example.org`, separated by "
        "commas. Unset: no webhooks.",
    )
    webhook_timeout_s: float = Field(default=10, gt=0, le=300, description="How long a webhook may take to answer.")

    loaded_bundles: int = Field(
        default=4, ge=1, description="The most bundles that a worker keeps in memory. It loads others when needed."
    )
    lease_s: float = Field(default=30, ge=1, description="How long a worker may be silent before it counts as dead.")
    job_timeout_s: float = Field(
        default=900, gt=0, description="How long a job may go without progress before it is killed."
    )
    drain_s: float = Field(
        default=25, ge=0, description="How long a shutdown waits for requests and for the job in hand."
    )
    orphan_s: float = Field(
        default=3600, gt=0, description="How long before a file left by a crash in mid-upload is deleted."
    )
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = Field(default="INFO", description="Of our own logs.")

    @property
    def upload_lifetime_days(self) -> float:
        return min(self.upload_expiry_days, self.audio_retention_days)

    @model_validator(mode="after")
    def _check_storage(self) -> Self:
        if self.key_dir.resolve().is_relative_to(self.data_dir.resolve()):
            raise BadInput(
                f"The key folder {self.key_dir} is inside the data folder, so a copy of the data could be read. "
                "Set VOXSCREEN_KEY_DIR to a folder outside it."
            )
        if self.s3_bucket and bool(self.s3_access_key) != bool(self.s3_secret_key):
            raise BadInput("Set both VOXSCREEN_S3_ACCESS_KEY and VOXSCREEN_S3_SECRET_KEY, or for an IAM role neither.")
        return self

    @model_validator(mode="after")
    def _check_single_sign_on(self) -> Self:
        if self.oidc_issuer is None:
            return self
        if not (self.oidc_client_id and self.public_url):
            raise BadInput("VOXSCREEN_OIDC_ISSUER needs VOXSCREEN_OIDC_CLIENT_ID and VOXSCREEN_PUBLIC_URL.")
        if not re.match(r"https://|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)", self.oidc_issuer):
            raise BadInput("VOXSCREEN_OIDC_ISSUER must begin with https://.")
        if wrong := [each for each in self.oidc_role_map.values() if each.rpartition(":")[2] not in get_args(Role)]:
            raise BadInput(f"VOXSCREEN_OIDC_ROLE_MAP: {wrong[0]!r} must end in one of {', '.join(get_args(Role))}.")
        return self
