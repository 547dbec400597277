"""A scene's stored values: opening it with GDAL, and reading it with the least decoding."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import product, starmap
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio._err import CPLE_BaseError
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import Compression, Interleaving, MaskFlags
from rasterio.errors import RasterioError
from rasterio.windows import Window

from rsic_batch.errors import InputError, RsicError
from rsic_batch.scenes import files, hrefs
from rsic_batch.scenes.gate import Gate, gate_of
from rsic_batch.scenes.gdal import environment_for
from rsic_batch.scenes.redaction import public_name, redact
from rsic_batch.scenes.settings import MAX_BLOCK_BYTES
from rsic_batch.scenes.source import Source
from rsic_batch.storage import Refused

Mask = NDArray[np.bool_]
GDAL_ERRORS = (RasterioError, CPLE_BaseError)

_UNDECLARED_FILL = -9999  # No imagery goes this low; -9999, -32768 and -3.4e38 are common fills.
_CHUNK_PIXELS = 2**21
_CHUNK_WIDTH = 4096
_MOST_AVERAGED = 16  # Averaging more source pixels a side than this changes nothing visible.


class Raster:
    """An open scene. Bands count from 1, and a `step` makes a window that many times smaller."""

    def __init__(self, dataset: DatasetReader, name: str, gate: Gate | None) -> None:
        self.dataset = dataset
        self.name = name
        self.is_remote = gate is not None
        self._gate = gate

    @property
    def in_strips(self) -> bool:
        return bool(self.dataset.block_shapes[0][1] >= self.dataset.width)

    @property
    def is_vrt(self) -> bool:
        """A VRT reports a member that it cannot open only once, and then gives zeros for it."""
        return bool(self.dataset.driver == "VRT")

    def check_readable(self) -> None:
        """Refuses, from the header, what holds no picture or would not fit in memory."""
        dataset, name = self.dataset, self.name
        if dataset.count == 0:
            inside = ", ".join(map(redact, dataset.subdatasets[:5])) or "nothing"
            raise InputError(
                f"{name} is a container with no bands of its own. "
                f"Name an image in it instead: it holds {inside}."
            )
        if any("complex" in dtype for dtype in dataset.dtypes):
            raise InputError(f"{name} holds complex numbers, not a picture. Give optical imagery.")
        height, width = dataset.block_shapes[0]
        bands_in_block = dataset.count if dataset.interleaving == Interleaving.pixel else 1
        size = height * width * bands_in_block * np.dtype(dataset.dtypes[0]).itemsize
        if size > MAX_BLOCK_BYTES:
            raise InputError(
                f"{name} is stored in blocks of {size / 2**20:,.0f} MB, and the limit is "
                f"{MAX_BLOCK_BYTES // 2**20} MB. Rewrite it with gdal_translate -of COG."
            )

    def read(self, bands: Sequence[int], window: Window, step: int = 1) -> NDArray[Any]:
        """[bands, H, W] stored values."""
        with self._reading():
            values = self.dataset.read(bands, window=window, out_shape=_shape(window, step))
        return np.asarray(values)

    def valid(
        self, bands: Sequence[int], window: Window, step: int, values: NDArray[Any]
    ) -> Mask | None:
        """[H, W] by nodata value, NaN and mask band; None if the file cannot mark a pixel.

        Nodata is found in `values`, since asking GDAL for that mask would read the pixels again.
        """
        masks = []
        nodata = self.dataset.nodatavals[bands[0] - 1]
        if nodata is not None and not math.isnan(nodata):
            # One band at the nodata value is a deep shadow or a bright roof, not a hole.
            masks.append((values != (int(nodata) if nodata.is_integer() else nodata)).any(axis=0))
        if values.dtype.kind != "u":
            masks.append(((values > _UNDECLARED_FILL) & np.isfinite(values)).all(axis=0))
        if self.dataset.mask_flag_enums[bands[0] - 1] == [MaskFlags.per_dataset]:
            shape = _shape(window, step)
            with self._reading():
                masks.append(self.dataset.read_masks(bands[0], window=window, out_shape=shape) > 0)
        return np.logical_and.reduce(masks) if masks else None

    def overviews(self, band: int) -> list[int]:
        """The steps at which smaller copies are stored."""
        # Asking a VRT opens its member, which would use up the one report of a failure.
        with rasterio.open(self.dataset.name) if self.is_vrt else nullcontext(self.dataset) as file:
            return list(file.overviews(band))

    def decimation(self, band: int, scale: float) -> int:
        """The step at which GDAL should deliver pixels that are wanted `scale` times smaller."""
        if scale < 1.9:
            return 1
        steps = [1, *self.overviews(band)]
        if self.dataset.driver == "GTiff" and self.dataset.compression == Compression.jpeg:
            steps += [2, 4, 8]  # libjpeg decodes straight to these sizes.
        if self.is_vrt:
            # Its members' overviews are used if they have any. If not, enough is left to average.
            steps.append(2 ** int(math.log2(max(scale / 2, 1))))
        stored = max(step for step in steps if step <= scale * 1.05)
        return stored * math.ceil(scale / stored / _MOST_AVERAGED)

    def chunks(self, area: Window, step: int, cell: Sequence[int]) -> Iterator[Window]:
        """Wide bands of bounded size that cover `area`, in whole cells of source pixels.

        They run down before across, so that the blocks two bands share are still in GDAL's cache.
        """
        width = area.width if self.in_strips else min(area.width, _CHUNK_WIDTH * step)
        width = math.ceil(width / cell[0]) * cell[0]
        height = math.ceil(_CHUNK_PIXELS * step**2 / width / cell[1]) * cell[1]
        (top, bottom), (left, right) = area.toranges()
        for col, row in product(range(left, right, width), range(top, bottom, height)):
            yield Window(col, row, min(width, right - col), min(height, bottom - row))

    def _reading(self) -> AbstractContextManager[None]:
        if not self._gate:
            return nullcontext()
        # A first read asks for these with the GIL held, and they may take requests.
        _ = self.dataset.mask_flag_enums, self.dataset.nodatavals
        return self._gate.shared()


class StoredBlocks:
    """Tells where a sparse GeoTIFF has nothing stored, from its table of offsets."""

    def __init__(self, raster: Raster, bands: Sequence[int]) -> None:
        self._raster, dataset = raster, raster.dataset
        self._bands = bands[:1] if dataset.interleaving == Interleaving.pixel else bands
        self._height, self._width = dataset.block_shapes[0]
        self._has_table = dataset.driver == "GTiff"
        if self._has_table and self._height == 1 and self._has(0, 0, bands[0]):
            # GDAL presents one huge strip as rows, of which only the first has an offset.
            self._has_table = self._has(1, 0, bands[0])

    def any_under(self, col: int, row: int, width: int, height: int) -> bool:
        rows = range(row // self._height, (row + height - 1) // self._height + 1)
        cols = range(col // self._width, (col + width - 1) // self._width + 1)
        return not self._has_table or any(starmap(self._has, product(rows, cols, self._bands)))

    def among(self, windows: Iterable[Window]) -> list[Window]:
        stored = []
        for window in windows:
            if self.any_under(*window.flatten()):
                stored.append(window)
            else:  # A table that cannot be read looks empty too, but makes this raise.
                last = Window(window.col_off, window.row_off + window.height - 1, 1, 1)
                self._raster.read(self._bands[:1], last)
        return stored

    def _has(self, row: int, col: int, band: int) -> bool:
        item = f"BLOCK_OFFSET_{col}_{row}"
        return bool(self._raster.dataset.get_tag_item(item, "TIFF", bidx=band))


@contextmanager
def open_raster(source: Source, placed: bool = True) -> Iterator[Raster]:
    """The source as one raster. Errors lose their cause, which may quote a signed URL.

    Parsing the CRS is most of the cost of opening a small file; `placed=False` skips it.
    """
    # PAM is the .aux.xml file, which may hold nodata. "@" lets other drivers ignore the option.
    open_options = {} if placed else {"@GEOREF_SOURCES": "PAM"}
    paths = [hrefs.gdal_path(href) for href in source.hrefs]
    gate = None
    if any(map(hrefs.is_remote, source.hrefs)) or any(map(hrefs.is_remote, source.members)):
        gate = gate_of("VRT" if source.is_vrt else source.name)  # VRTs may share members.
    with gate.alone() if gate else nullcontext(), environment_for(source):
        try:
            dataset = rasterio.open(paths[0] if len(paths) == 1 else _stack(paths), **open_options)
        except GDAL_ERRORS as error:
            _raise_if_refused(source, error)
            raise InputError(
                f"{source.name} cannot be opened as a raster ({_root_cause(error)}). "
                "Give an intact GeoTIFF, JPEG 2000, VRT or other image that GDAL reads."
            ) from None
        try:
            with dataset:
                yield Raster(dataset, source.name, gate)
        except GDAL_ERRORS as error:
            _raise_if_refused(source, error)
            raise RsicError(
                f"The pixels of {source.name} cannot be read ({_root_cause(error)}). "
                "The file is cut off, damaged or out of reach: restore it and run again."
            ) from None


def _raise_if_refused(source: Source, error: BaseException) -> None:
    """GDAL reports a missing or forbidden file as a damaged one, so the server is asked."""
    cause = _root_cause(error)
    named = [m for m in source.members if public_name(m).rpartition("/")[2] in cause]
    for href in filter(hrefs.is_remote, [*source.hrefs, *named[:1]]):
        try:
            files.stamp(href)
        except Refused:
            raise
        except InputError:
            return  # It is out of reach, perhaps not for long.


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return redact(str(error)).strip().rstrip(".")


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


def _rectangle(window: Window) -> dict[str, str]:
    values = (f"{value:.4f}" for value in window.flatten())
    return dict(zip(("xOff", "yOff", "xSize", "ySize"), values, strict=True))


def _shape(window: Window, step: int) -> tuple[int, int]:
    return math.ceil(window.height / step), math.ceil(window.width / step)
