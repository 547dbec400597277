"""GDAL's settings: for the process, and for each scene that it opens."""

import os
import sys
import warnings
from functools import cache

import rasterio
import rasterio.cache
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.session import DummySession

from rsic_batch.scenes import files, hrefs, web
from rsic_batch.scenes.redaction import redact_gdal_logs
from rsic_batch.scenes.source import Source
from rsic_batch.storage import gcs

_SIDECARS = ".aux.xml,.msk,.ovr,.wld,.tfw,.tifw,.jgw,.pgw,.j2w,.rpb,_rpc.txt"
_OPTIONS = {
    # Otherwise the missing part of a cut-off JPEG comes back grey.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    # Look for sidecar files by name: listing a folder of thousands for each scene is slower.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
}
_NETWORK_OPTIONS = {
    "GDAL_HTTP_MAX_RETRY": str(web.ATTEMPTS - 1),
    "GDAL_HTTP_RETRY_DELAY": "0.1",
    "GDAL_HTTP_CONNECTTIMEOUT": str(web.TIMEOUT_S),
    "GDAL_HTTP_LOW_SPEED_TIME": str(web.TIMEOUT_S),
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "CPL_VSIL_CURL_USE_HEAD": "NO",  # A URL signed for GET refuses HEAD.
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    # GDAL would remember a failed request, and fail every later attempt on that file.
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/:/vsigs/",
}


def environment_for(source: Source) -> rasterio.Env:
    """To open and read the source in."""
    _set_up_gdal()
    return rasterio.Env(_Access(source), **_options(source))


class _Access(DummySession):
    """rasterio takes keys only from a session. Its own would look for them at every opening."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        urls = [hrefs.split(href).file for href in (*source.hrefs, *source.members)]
        if any(url.startswith("gs://") for url in urls):
            self.credentials |= gcs.gdal_options()
        # If other members lie in another region, S3 sends GDAL on.
        if url := next((url for url in urls if url.startswith("s3://")), None):
            from rsic_batch.storage import aws  # botocore is slow to import.

            with files.reading(url):
                self.credentials |= aws.gdal_options(url.split("/")[2])

    def get_credential_options(self) -> dict[str, str]:
        return dict(self.credentials)


@cache
def _set_up_gdal() -> None:
    """What holds for the whole process, from the first raster that it opens."""
    redact_gdal_logs()
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # Planning says it better.
    if "GDAL_CACHEMAX" not in os.environ:
        # The default is 5% of the machine's memory in every process, for blocks that are read once.
        set_gdal_config("GDAL_CACHEMAX", 128 * 2**20)
    if sys.platform != "win32":
        # This also closes the forking thread's connections, which the child would otherwise share.
        os.register_at_fork(before=rasterio.cache.invalidate_all)


def _options(source: Source) -> dict[str, str]:
    """Only those that can matter, since each costs time at every opening. The user's own win."""
    options, href = _OPTIONS, hrefs.split(source.hrefs[0]).file
    is_mosaic = source.is_vrt
    if is_mosaic or any(map(hrefs.is_remote, source.hrefs)):
        options = options | _NETWORK_OPTIONS
    # A web address names one file, and its signature would not fit a sidecar.
    if web.is_web(href) or not (source.may_have_sidecars or is_mosaic):
        options = options | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
    elif source.is_remote and not is_mosaic:  # GDAL would try dozens of names, a request each.
        endings = f"{href[-3:]},{_SIDECARS}"
        options = options | {"CPL_VSIL_CURL_ALLOWED_EXTENSIONS": endings}
    return {key: value for key, value in options.items() if key not in os.environ}
