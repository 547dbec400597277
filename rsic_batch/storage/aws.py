"""Who asks S3, and where: the credentials and each bucket's region, for botocore and for GDAL.

It is botocore and not boto3, which rasterio would import at the start of every command.
"""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from rsic_batch.storage.faults import CredentialsError

ATTEMPTS = 6
_CONFIG = Config(
    connect_timeout=10,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
    max_pool_connections=64,
    # Many other S3 servers reject the checksums that botocore would add.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_BAD_CREDENTIALS = {
    "ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch",
    "TokenRefreshRequired",
}  # fmt: skip
_locks: dict[int, threading.Lock] = {}  # By process: a fork may inherit a lock that is held.
_PAY = "If its requester pays, set AWS_REQUEST_PAYER=requester"


@contextmanager
def client_of(bucket: str) -> Iterator[Any]:
    """The bucket's client. Inside the block, its errors become Python's own for files."""
    try:
        account = _account()
        try:
            yield account.client_of(bucket)
        except ClientError as error:
            raise _file_error(error, bucket, signed=bool(account.credentials)) from error
    except BotoCoreError as error:
        raise OSError(str(error).rstrip(".")) from error


def gdal_options(bucket: str) -> dict[str, str]:
    """The bucket's server and region, and credentials that are renewed before they run out."""
    with client_of(bucket) as client:
        credentials = _account().credentials
        keys = credentials and credentials.get_frozen_credentials()
    server = urlsplit(client.meta.endpoint_url)
    options = {
        "AWS_REGION": client.meta.region_name,
        "AWS_NO_SIGN_REQUEST": "NO" if keys else "YES",
    }
    if "AWS_S3_ENDPOINT" not in os.environ:  # GDAL's own name for another server.
        is_named_in_host = ".amazonaws.com" in server.netloc and "." not in bucket
        options |= {
            "AWS_S3_ENDPOINT": server.netloc + server.path.rstrip("/"),
            "AWS_HTTPS": "YES" if server.scheme == "https" else "NO",
            "AWS_VIRTUAL_HOSTING": os.environ.get("AWS_VIRTUAL_HOSTING", str(is_named_in_host)),
        }
    if keys:
        options |= {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token or "",
        }
    return options


class _Account:
    """Threads may share botocore's clients, but not its session."""

    def __init__(self) -> None:
        self._session = Session()
        unsigned = os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "on", "1")
        self.credentials = None if unsigned else self._session.get_credentials()
        region = os.environ.get("AWS_REGION") or self._session.get_config_variable("region")
        self._home = region or "us-east-1"
        self._regions: dict[str, str] = {}  # By bucket.
        self._clients: dict[str, Any] = {}  # By region.
        self._using_session = threading.Lock()

    def client_of(self, bucket: str) -> Any:
        if bucket not in self._regions:
            self._regions[bucket] = self._region_of(bucket)
        return self._client_in(self._regions[bucket])

    def _region_of(self, bucket: str) -> str:
        client = self._client_in(self._home)
        try:
            reply = client.head_bucket(Bucket=bucket)
        except ClientError as error:
            reply = error.response  # A refusal names the region too.
        region = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
        # Other S3 servers may give a name that they do not take in a signature.
        with self._using_session:
            known = self._session.get_available_regions("s3", client.meta.partition)
        return str(region if region in known else self._home)

    def _client_in(self, region: str) -> Any:
        with self._using_session:
            if region not in self._clients:
                self._clients[region] = self._new_client(region)
            return self._clients[region]

    def _new_client(self, region: str) -> Any:
        config = _CONFIG if self.credentials else _CONFIG.merge(Config(signature_version=UNSIGNED))
        client = self._session.create_client("s3", region, config=config)
        if payer := os.environ.get("AWS_REQUEST_PAYER"):

            def offer_to_pay(params: dict[str, Any], **_: Any) -> None:
                params["headers"]["x-amz-request-payer"] = payer

            client.meta.events.register("before-call.s3", offer_to_pay)
        return client


def _account() -> _Account:
    """One for each process, since a forked child must not use its parent's connections."""
    settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    with _locks.setdefault(os.getpid(), threading.Lock()):
        return _account_with(settings, os.getpid())


@cache
def _account_with(_settings: tuple[tuple[str, str], ...], _process: int) -> _Account:
    return _Account()


def _file_error(error: ClientError, bucket: str, signed: bool) -> OSError:
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    code, message = (error.response["Error"].get(key) or "" for key in ("Code", "Message"))
    answer = f"the bucket {bucket} answers {code} ({message.rstrip('.')})"
    if status == 404:
        return FileNotFoundError(answer)
    if code in _BAD_CREDENTIALS:
        return CredentialsError(f"{answer}. The AWS credentials have expired, or are wrong")
    if status in (401, 403) and not signed:
        return CredentialsError(f"{answer} to a request with no AWS credentials")
    if status in (401, 403):
        return PermissionError(
            answer if os.environ.get("AWS_REQUEST_PAYER") else f"{answer}. {_PAY}"
        )
    # The object is not as a conditional write expected it, or a rival is writing it just now.
    if code in ("PreconditionFailed", "ConditionalRequestConflict"):
        return FileExistsError(answer)
    return io.UnsupportedOperation(answer) if status == 501 else OSError(answer)
