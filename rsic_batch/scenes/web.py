"""The small HTTP requests that GDAL does not make for us: documents and file versions."""

from typing import TYPE_CHECKING

from rsic_batch.errors import InputError
from rsic_batch.scenes.redaction import public_name

if TYPE_CHECKING:
    from requests import Response

ATTEMPTS = 6
TIMEOUT_S = 60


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
        raise InputError(
            f"{public_name(url)} is on a server that does not answer range requests. "
            "Download the file and give its path."
        )
    return f"{headers['Content-Range']}@{headers.get('ETag') or headers.get('Last-Modified')}"


def _get(url: str, headers: dict[str, str] | None = None, stream: bool = False) -> "Response":
    import requests  # Slow to import, and most runs have no URL.
    from requests.adapters import HTTPAdapter, Retry

    busy = (429, 500, 502, 503, 504)
    retry = Retry(ATTEMPTS - 1, backoff_factor=0.1, status_forcelist=busy, raise_on_status=False)
    try:
        with requests.Session() as session:
            session.mount(url.partition("//")[0] + "//", HTTPAdapter(max_retries=retry))
            response = session.get(url, headers=headers, stream=stream, timeout=TIMEOUT_S)
    except requests.RequestException as error:
        cause = type(error).__name__  # Its text quotes the whole URL.
    else:
        if response.ok:
            return response
        cause = f"HTTP {response.status_code} {response.reason}"
    raise InputError(
        f"{public_name(url)} cannot be fetched ({cause}). "
        "Check the address, and that its signature has not expired."
    )
