"""Speed and memory of search, export and the viewer, on generated layers. Linux only.

    python -m benchmarks.search_speed [text] [pixels] [like] [cold] [export] [view] [--scale 0.1]

At full scale `text` has 10 million tiles, and the others but `cold` have 1 million. Each
memory figure is the peak of a process of its own, and includes building the index.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.search_layers import CLASSES, generate_from_gallery, generate_layer
from benchmarks.search_queries import ABSENT, PARAPHRASES, THINGS
from rsic_batch.inference.folder import open_model
from rsic_batch.layer.export import FILE_TYPES, export
from rsic_batch.layer.reader import Layer, open_layer
from rsic_batch.layer.search import SearchIndex
from rsic_batch.retrieval.library import load_faiss
from rsic_batch.retrieval.sentences import sentence_encoder
from rsic_batch.retrieval.text_map import TextMap

ILIKE = "SELECT * FROM read_parquet(?) WHERE caption ILIKE ? ORDER BY confidence DESC LIMIT 10"


def text(folder: Path, scale: float) -> None:
    import duckdb

    tiles = round(10_000_000 * scale)
    layer = generate_layer(folder / f"text-{tiles}", tiles, width=2)  # The vectors go unused.
    file = layer.with_suffix(".parquet")
    if not file.exists():
        export(layer, file)
    (opening, ours), memory = in_new_process(_search_text, layer)
    database = duckdb.connect()
    database.execute("SET parquet_metadata_cache = true")
    theirs, _ = timed(lambda q: database.execute(ILIKE, [str(file), f"%{q}%"]).fetchall(), CLASSES)
    print(f"text, {tiles:,} tiles: {ours * 1000:.1f} ms, DuckDB ILIKE {theirs * 1000:.0f} ms:")
    print(f"  {theirs / ours:.1f}x; first opening {opening:.0f} s; peak {memory:,} MB")


def _search_text(layer: Path) -> tuple[float, float]:
    index, opening = _open_afresh(layer, text="houses")
    return opening, timed(index.search, CLASSES)[0]


def pixels(folder: Path, scale: float) -> None:
    """Ours goes from words to whole rows. The flat index is handed the vector, and gives ids.

    Recall is against our own ranking with every tile scored from its exact embedding.
    """
    tiles, model = round(1_000_000 * scale), open_model()
    layer = generate_from_gallery(folder / f"pixels-{tiles}", tiles, model)
    queries = [*PARAPHRASES.values(), *THINGS]  # A tag's own name needs no pixels.
    (opening, ours, found, absent), memory = in_new_process(_search_pixels, layer, queries)

    opened = open_layer(layer)
    flat = _flat_index(opened)
    vectors = TextMap.from_bytes(model.text_map() or b"")(sentence_encoder()(queries))
    theirs, _ = timed(lambda vector: flat.search(vector, 10), vectors[:, None])

    with (
        patch("rsic_batch.layer.search.similarity.EXACT_TILES", tiles),
        patch("rsic_batch.layer.search.index.SCANNED_TILES", tiles),
    ):
        exact = list(map(partial(_ids, SearchIndex(opened)), queries))
    recall = [len({*a} & {*b}) / len(b) for a, b in zip(found, exact, strict=True) if b]
    print(f"pixels, {tiles:,} tiles: {ours * 1000:.1f} ms, flat FAISS {theirs * 1000:.0f} ms:")
    print(
        f"  {theirs / ours:.1f}x at recall {np.mean(recall):.3f}; absent things "
        f"{absent * 1000:.0f} ms; first opening {opening:.0f} s; peak {memory:,} MB"
    )


def _search_pixels(layer: Path, queries: list[str]) -> tuple[float, float, list[list[str]], float]:
    opened, opening = _open_afresh(layer, text="leafless trees")
    search = partial(_ids, opened)
    return opening, *timed(search, queries), timed(search, ABSENT)[0]


def _ids(opened: SearchIndex, query: str) -> list[str]:
    return list(opened.search(query).rows["tile_id"].to_pylist())


def like(folder: Path, scale: float) -> None:
    """Ours goes from an id to whole rows. The flat index is handed the vector, and gives ids."""
    layer = _million(folder, scale)
    opened = open_layer(layer)
    ids = np.concatenate([part.read(["tile_id"])["tile_id"] for part in opened.parts])
    examples = np.random.default_rng(0).choice(len(ids), 100, replace=False)
    (opening, ours, found), memory = in_new_process(_search_like, layer, ids[examples])

    flat = _flat_index(opened)
    vectors = flat.reconstruct_batch(examples)[:, None]
    theirs, exact = timed(lambda vector: flat.search(vector, 11)[1][0], vectors)
    common = [len({*ids[rows]} & {*hits}) for rows, hits in zip(exact, found, strict=True)]
    print(f"like, {len(ids):,} tiles: {ours * 1000:.1f} ms, flat FAISS {theirs * 1000:.0f} ms:")
    print(
        f"  {theirs / ours:.1f}x at recall {np.mean(common) / 10:.3f}; "
        f"first opening {opening:.0f} s; peak {memory:,} MB"
    )


def _search_like(layer: Path, examples: list[str]) -> tuple[float, float, list[list[str]]]:
    index, opening = _open_afresh(layer, like=examples[0])
    return opening, *timed(lambda e: index.search(like=e).rows["tile_id"].to_pylist(), examples)


def cold(folder: Path, scale: float) -> None:
    layer = generate_layer(folder / "small", 256)
    ours = [str(Path(sys.executable).with_name("rsic")), "search", str(layer), "houses"]
    theirs = [sys.executable, "-c", f"import geopandas; geopandas.read_parquet({str(layer)!r})"]
    rounds = []
    for _ in range(5):
        shutil.rmtree(layer / "_index", ignore_errors=True)
        rounds.append([_seconds_to_exit(command) for command in (ours, ours, theirs)])
    first, later, baseline = np.median(rounds, axis=0)
    captions = open_layer(layer).read().caption.nunique()
    print(f"cold, 256 tiles with {captions} captions: geopandas takes {baseline:.2f} s;")
    print(f"  rsic search {later / baseline:.2f}x that, and {first / baseline:.2f}x with no index")


def exporting(folder: Path, scale: float) -> None:
    layers = [_million(folder, scale / 10), _million(folder, scale)]
    for suffix in FILE_TYPES:
        file = folder / f"export{suffix}"
        (few, low), (many, high) = (in_new_process(export, layer, file) for layer in layers)
        file.unlink()
        print(f"export {suffix}: {few:,} tiles {low} MB, {many:,} {high} MB: {high / low:.2f}x")


def view(folder: Path, scale: float) -> None:
    from morecantile import tms

    from rsic_batch.viewer.app import create_app

    client = create_app(open_layer(_million(folder, scale))).test_client()
    west, south, east, north = client.get("/api/layer").get_json()["bounds"]
    for zoom in range(6, 18):
        x, y, _ = tms.get("WebMercatorQuad").tile((west + east) / 2, (south + north) / 2, zoom)
        paths = [f"/overlay/{zoom}/{x}/{y}{query}" for query in ("", "?q=forest")]
        plain, lit = (timed(client.get, [path] * 3)[0] * 1000 for path in paths)
        print(f"view, a map square at zoom {zoom}: {plain:.0f} ms, {lit:.0f} ms with hits")


def timed[T](call: Callable[[Any], T], inputs: Iterable[Any]) -> tuple[float, list[T]]:
    """The median seconds of a call, and the results."""
    seconds, results = [], []
    for value in inputs:
        start = time.perf_counter()
        results.append(call(value))
        seconds.append(time.perf_counter() - start)
    return median(seconds), results


def in_new_process[T](call: Callable[..., T], *arguments: Any) -> tuple[T, int]:
    """The result, and the peak memory in MB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = pool.submit(call, *arguments).result()
        status = pool.submit(Path("/proc/self/status").read_text).result()
    return result, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024


def _flat_index(layer: Layer) -> Any:
    flat = load_faiss().IndexFlatIP(layer.parts[0].embeddings().shape[1])
    for part in layer.parts:
        flat.add(part.embeddings().astype(np.float32))
    return flat


def _million(folder: Path, scale: float) -> Path:
    tiles = round(1_000_000 * scale)
    return generate_layer(folder / f"like-{tiles}", tiles)


def _open_afresh(layer: Path, **query: Any) -> tuple[SearchIndex, float]:
    shutil.rmtree(layer / "_index", ignore_errors=True)
    start = time.perf_counter()
    index = SearchIndex(open_layer(layer))
    index.search(**query)
    return index, time.perf_counter() - start


def _seconds_to_exit(command: list[str]) -> float:
    return timed(lambda c: subprocess.run(c, check=True, capture_output=True), [command])[0]


def main() -> None:
    benchmarks = {
        "cold": cold,
        "like": like,
        "pixels": pixels,
        "view": view,
        "export": exporting,
        "text": text,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(benchmarks), help=", ".join(benchmarks))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--folder", type=Path, help="Keep the generated layers here, for reuse.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            benchmarks[name](options.folder or Path(scratch), options.scale)


if __name__ == "__main__":
    main()
