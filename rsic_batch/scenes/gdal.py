"""Opens a source with GDAL: its settings, its paths, and its errors in plain words."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

import rasterio
from rasterio import DatasetReader
from rasterio._err import CPLE_BaseError
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from rsic_batch.errors import InputError, RsicError
from rsic_batch.scenes import web
from rsic_batch.scenes.redaction import redact, redact_gdal_logs
from rsic_batch.storage import is_url, s3_endpoint

if TYPE_CHECKING:
    from rsic_batch.scenes.source import Source

GDAL_ERRORS = (RasterioError, CPLE_BaseError)
_PREFIXES = {"s3": "/vsis3/", "gs": "/vsigs/"}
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

redact_gdal_logs()
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # Planning says it better.
if "GDAL_CACHEMAX" not in os.environ:
    # The default is 5% of the machine's memory in every process, for blocks that are read once.
    set_gdal_config("GDAL_CACHEMAX", 128 * 2**20)


@contextmanager
def open_raster(source: "Source", placed: bool = True) -> Iterator[DatasetReader]:
    """The source as one dataset. Errors lose their cause, which may quote a signed URL.

    Parsing the CRS is most of the cost of opening a small file; `placed=False` skips it.
    """
    # PAM is the .aux.xml file, which may hold nodata. "@" lets other drivers ignore the option.
    open_options = {} if placed else {"@GEOREF_SOURCES": "PAM"}
    paths = [_gdal_path(href) for href in source.hrefs]
    with rasterio.Env(**_options(source)):
        try:
            dataset = rasterio.open(paths[0] if len(paths) == 1 else _stack(paths), **open_options)
        except GDAL_ERRORS as error:
            raise InputError(
                f"{source.name} cannot be opened as a raster ({_root_cause(error)}). "
                "Give an intact GeoTIFF, JPEG 2000, VRT or other image that GDAL reads."
            ) from None
        try:
            with dataset:
                yield dataset
        except GDAL_ERRORS as error:
            raise RsicError(
                f"The pixels of {source.name} cannot be read ({_root_cause(error)}). "
                "The file is cut off, damaged or out of reach: restore it and run again."
            ) from None


def _options(source: "Source") -> dict[str, str]:
    """Only those that can matter, since each costs time at every opening. The user's own win."""
    options, href = _OPTIONS, source.hrefs[0]
    is_mosaic = href.lower().endswith(".vrt")
    if is_url(href) or is_mosaic:
        options = options | _NETWORK_OPTIONS | _endpoints()
    # A web address names one file, and its signature would not fit a sidecar.
    if web.is_web(href) or not (source.may_have_sidecars or is_mosaic):
        options = options | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
    elif is_url(href) and not is_mosaic:  # GDAL would try dozens of names, at one request each.
        endings = f"{href[-3:]},{_SIDECARS}"
        options = options | {"CPL_VSIL_CURL_ALLOWED_EXTENSIONS": endings}
    return {key: value for key, value in options.items() if key not in os.environ}


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return redact(str(error)).strip().rstrip(".")


def _gdal_path(href: str) -> str:
    if web.is_web(href):
        return f"/vsicurl/{href}"
    scheme, _, rest = href.partition("://")
    return _PREFIXES[scheme] + rest if rest and scheme in _PREFIXES else href


def _endpoints() -> dict[str, str]:
    """The standard variables for other bucket servers, under the names that GDAL knows."""
    options: dict[str, str] = {}
    if url := s3_endpoint():
        parts = urlsplit(url)
        options |= {
            "AWS_S3_ENDPOINT": parts.netloc + parts.path.rstrip("/"),
            "AWS_HTTPS": "YES" if parts.scheme == "https" else "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
        }
    if host := os.environ.get("STORAGE_EMULATOR_HOST"):
        url = host if web.is_web(host) else f"http://{host}"
        options |= {"CPL_GS_ENDPOINT": f"{url.rstrip('/')}/", "GS_NO_SIGN_REQUEST": "YES"}
    return options


def _stack(paths: Sequence[str]) -> str:
    """A VRT of red, green and blue files that cover the same ground, on the first one's grid."""
    with ExitStack() as stack:
        datasets = [stack.enter_context(rasterio.open(path)) for path in paths]
        first = datasets[0]
        root = Element("VRTDataset", rasterXSize=str(first.width), rasterYSize=str(first.height))
        SubElement(root, "SRS").text = first.crs.to_wkt() if first.crs else ""
        SubElement(root, "GeoTransform").text = ",".join(map(repr, first.transform.to_gdal()))
        for path, dataset, colour in zip(paths, datasets, ("Red", "Green", "Blue"), strict=True):
            data_type = typename_fwd[dtype_rev[dataset.dtypes[0]]]
            band = SubElement(root, "VRTRasterBand", dataType=data_type)
            SubElement(band, "ColorInterp").text = colour
            if dataset.nodata is not None:
                SubElement(band, "NoDataValue").text = repr(dataset.nodata)
            pixels = SubElement(band, "SimpleSource")
            SubElement(pixels, "SourceFilename").text = path
            SubElement(pixels, "SourceBand").text = "1"
            SubElement(pixels, "SrcRect", _rectangle(dataset.window(*dataset.bounds)))
            SubElement(pixels, "DstRect", _rectangle(first.window(*dataset.bounds)))
    return tostring(root, encoding="unicode")


def _rectangle(window: rasterio.windows.Window) -> dict[str, str]:
    values = (f"{value:.4f}" for value in window.flatten())
    return dict(zip(("xOff", "yOff", "xSize", "ySize"), values, strict=True))
