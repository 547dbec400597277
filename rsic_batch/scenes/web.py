"""The small HTTP requests that GDAL does not make for us: documents and file versions."""

from http.client import responses
from typing import TYPE_CHECKING

from rsic_batch.errors import InputError
from rsic_batch.scenes.redaction import public_name
from rsic_batch.storage import Expired, Refused

if TYPE_CHECKING:
    from requests import Response
    from requests.adapters import Retry

ATTEMPTS = 6
TIMEOUT_S = 60
_BUSY = (408, 429, 500, 502, 503, 504)
_BAD_SIGNATURE = (400, 401, 403, 410)  # S3 and Azure say 403. Google, and S3 of a token, say 400.


def is_web(href: str) -> bool:
    return href.startswith(("http://", "https://"))


def download(url: str) -> bytes:
    return _get(url).content


def download_range(url: str, offset: int, length: int) -> bytes:
    return _get(url, headers={"Range": f"bytes={offset}-{offset + length - 1}"}).content


def size_of(url: str) -> int:
    return int(version_of(url).partition("@")[0].rpartition("/")[2])


def version_of(url: str) -> str:
    """Its range, size and ETag or time, as in `bytes 0-0/512@"abc"`.

    Asks for the first byte, because a URL signed for GET refuses HEAD.
    """
    with _get(url, headers={"Range": "bytes=0-0"}, stream=True) as response:
        headers = response.headers
    if not headers.get("Content-Range", "").rpartition("/")[2].isdigit():
        if "json" in headers.get("Content-Type", ""):
            raise InputError(
                f"{public_name(url)} is JSON, and no raster. "
                "Of a STAC API, give a collection's address, which ends in /collections/NAME."
            )
        raise InputError(
            f"{public_name(url)} is on a server that does not answer range requests. "
            "Download the file and give its path."
        )
    return f"{headers['Content-Range']}@{headers.get('ETag') or headers.get('Last-Modified')}"


def retries() -> "Retry":
    """For a server that is busy. Any other answer is final."""
    from requests.adapters import Retry

    return Retry(
        ATTEMPTS - 1,
        backoff_factor=0.1,
        status_forcelist=_BUSY,
        allowed_methods=("GET", "POST"),  # A STAC search may be a POST, and changes nothing.
        raise_on_status=False,
    )


def _refusal(url: str, status: int) -> InputError:
    """The error for a request that got this HTTP status."""
    cause = f"HTTP {status} {responses.get(status, '')}".strip()
    problem = f"{public_name(url)} cannot be fetched ({cause})."
    if status in _BAD_SIGNATURE and "?" in url:
        return Expired(f"{problem} Its signature has expired, or is wrong. Sign it afresh.")
    kind = InputError if status in _BUSY else Refused
    return kind(f"{problem} Check the address, and whether it needs a signature.")


def _get(url: str, headers: dict[str, str] | None = None, stream: bool = False) -> "Response":
    import requests  # Slow to import, and most runs have no URL.
    from requests.adapters import HTTPAdapter

    try:
        with requests.Session() as session:
            session.mount(url.partition("//")[0] + "//", HTTPAdapter(max_retries=retries()))
            response = session.get(url, headers=headers, stream=stream, timeout=TIMEOUT_S)
    except requests.RequestException as error:
        cause = type(error).__name__  # Its text quotes the whole URL.
    else:
        if response.ok:
            return response
        raise _refusal(url, response.status_code)
    raise InputError(f"{public_name(url)} cannot be fetched ({cause}). Check the address.")
