import shutil

import numpy as np
import pytest

from rsic_batch import InputError, export, search
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.search import SearchIndex, index, segments, similarity, store
from tests.layer.search.layers import add_part, new_layer, squares


@pytest.fixture
def large(tmp_path, monkeypatch):
    """Two compressed shards and an exact one, with the limits brought down to suit."""
    monkeypatch.setattr(segments, "SEGMENT_TILES", 2000)
    monkeypatch.setattr(index, "SCANNED_TILES", 500)
    monkeypatch.setattr(similarity, "EXACT_TILES", 500)
    folder = new_layer(tmp_path / "large")
    for number in range(5):
        add_part(folder, f"s{number}", squares(1000 if number < 4 else 100, west=number))
    return folder


def by_brute_force(folder, tile_id):
    """Every other tile's id, the most alike first."""
    layer = open_layer(folder)
    ids = layer.read().tile_id.to_numpy()
    vectors = np.concatenate([part.embeddings() for part in layer.parts]).astype(np.float32)
    order = np.argsort(-vectors @ vectors[ids == tile_id][0])
    return [other for other in ids[order] if other != tile_id]


def test_a_small_layer_is_searched_exactly(layer):
    assert search(layer, like="b_17", k=25).tile_id.tolist() == by_brute_force(layer, "b_17")[:25]


def test_a_large_layer_is_compressed_and_nearly_exact(large):
    examples = [f"s{n % 5}_{n}" for n in range(10)]
    found = [{*search(large, like=e).tile_id} & {*by_brute_force(large, e)[:10]} for e in examples]
    assert np.mean([len(common) for common in found]) >= 9.5
    assert len(list(large.rglob("*.faiss"))) == 2


def test_a_filter_reaches_clusters_far_from_the_example(large):
    hits = search(large, "forest", like="s0_0", bbox=(2, 50, 2.5, 51), k=30)
    assert len(hits) == 30
    assert set(zip(hits.scene_class, hits.scene, strict=True)) == {("forest", "/scenes/s2.tif")}


def test_a_search_by_example_stops_at_tiles_that_are_not_alike(large):
    hits = search(large, like="s0_0", k=None)
    assert hits.tile_id.is_unique and hits.score.min() >= 0.5
    assert set(hits[~hits.uncertain].scene_class) == {"airport"} and hits.uncertain.any()
    assert 500 < len(hits) < 700  # 587 tiles are airports.


def test_examples_add_up_and_are_left_out(layer):
    both = search(layer, like=["a_0", "a_1"], k=None)
    each = {id for example in ("a_0", "a_1") for id in search(layer, like=example, k=None).tile_id}
    assert {*both.tile_id} >= each - {"a_0", "a_1"}
    counts = both.scene_class.value_counts()
    assert min(counts["airport"], counts["harbor"]) > 30 and not {"a_0", "a_1"} & {*both.tile_id}
    kept = SearchIndex(open_layer(layer)).search(like=["a_0", "a_1"], k=3, with_examples=True)
    assert set(kept.rows["tile_id"].to_pylist()[:2]) == {"a_0", "a_1"}


def test_a_wrong_hit_takes_its_look_alikes_with_it(layer):
    before = search(layer, "boats or planes", k=None)
    after = search(layer, "boats or planes", like="a_0", unlike=["a_1", "a_8", "b_1"], k=None)
    assert before.scene_class.value_counts().to_dict() == {"airport": 40, "harbor": 40}
    assert after.scene_class.tolist() == ["airport"] * 39
    alone = search(layer, "boats or planes", unlike="a_1", k=None)
    assert "a_1" not in set(alone.tile_id) and 40 <= len(alone) < 79
    with pytest.raises(InputError, match="a_1 is given as both"):
        search(layer, like="a_1", unlike="a_1")


@pytest.mark.parametrize("query", [{"text": "yachts"}, {"like": "a_3", "unlike": "b_2"}])
def test_scores_hold_the_hits_of_a_search(layer, query):
    opened = SearchIndex(open_layer(layer))
    hits, found = opened.search(**query, k=None, with_examples=True).rows, opened.scores(**query)
    rows = list(map(opened.row_of, hits["tile_id"].to_pylist()))
    assert sorted(rows) == np.flatnonzero(found.score).tolist() != []
    assert found.score[rows] == pytest.approx(hits["score"].to_numpy(), abs=1e-4)
    assert found.uncertain[rows].tolist() == hits["uncertain"].to_pylist()


def test_words_narrow_a_search_by_example(layer):
    assert set(search(layer, "boats", like="a_0").scene_class) == {"harbor"}


def test_added_scenes_are_found_and_full_segments_are_kept(large):
    search(large, like="s0_0")
    shards = {file: file.stat().st_mtime_ns for file in large.rglob("*.faiss")}
    add_part(large, "new", squares(7, west=20), caption=["a lighthouse"] * 7)
    assert len(search(large, "lighthouse", k=7).query("caption == 'a lighthouse'")) == 7
    assert "new_0" in set(search(large, like="s0_0", k=None).tile_id)
    assert {file: file.stat().st_mtime_ns for file in large.rglob("*.faiss")} == shards
    assert len(list(large.rglob("*.arrow"))) == 3


def test_removed_and_rewritten_parts_leave_nothing_behind(layer):
    search(layer, "boats")
    next(layer.glob("part-a-*")).unlink()
    add_part(layer, "b", squares(2), tile_id=["x", "y"])
    with pytest.warns(UserWarning, match="incomplete: 140 tiles"):
        assert search(layer, "boats", k=None).tile_id.tolist() == ["y"]


def test_a_damaged_index_is_made_again(layer):
    expected = search(layer, "boats")
    for file in (layer / "_index").rglob("*.*"):
        file.write_bytes(file.read_bytes()[:500])
    assert search(layer, "boats").equals(expected)


@pytest.mark.parametrize("suffix", [".arrow", ".faiss", ".vectors", ".npz"])
def test_zeroed_bytes_in_the_index_change_no_answer(large, suffix):
    def answers():
        opened = SearchIndex(open_layer(large))
        return [opened.search(k=None, **q).rows for q in ({"text": "boats"}, {"like": "s0_0"})]

    expected = answers()
    file = max((large / "_index").rglob(f"*{suffix}"), key=lambda file: file.stat().st_size)
    for share in np.random.default_rng(0).random(3):
        content = bytearray(file.read_bytes())
        start = int(share * (len(content) - 512))
        content[start : start + 512] = bytes(512)
        file.write_bytes(content)
        assert answers() == expected


def test_a_damaged_part_is_named_and_the_rest_is_searched(layer):
    next(layer.glob("part-b*")).write_bytes(b"damaged")
    stamps = []
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"140 tiles are in .* \(part-b-00000\)"):
            assert len(search(layer, "boats", k=None)) == 20
        stamps.append([file.stat().st_mtime_ns for file in layer.rglob("*.arrow")])
    assert stamps[0] == stamps[1]


def test_damaged_embeddings_are_not_searched(layer):
    with next(layer.rglob("part-b*.npy")).open("r+b") as file:
        file.seek(1000)
        file.write(bytes(512))
    with pytest.raises(InputError, match=r"part-b-00000.*damaged"):
        search(layer, like="a_0")


def test_missing_embeddings_are_named(layer):
    shutil.rmtree(layer / "_embeddings")
    with pytest.raises(InputError, match=r"part-a-00000.*\n.*rsic status"):
        search(layer, like="a_0")


def test_a_read_only_layer_is_indexed_in_the_users_cache(layer, tmp_path, monkeypatch):
    monkeypatch.setattr(store.os, "access", lambda *_: False)
    monkeypatch.setattr(store, "user_cache_path", lambda name: tmp_path / name)
    assert len(search(layer, like="a_0")) == 10
    assert not (layer / "_index").exists()
    assert list((tmp_path / "rsic-batch").rglob("*.arrow"))


@pytest.mark.parametrize("query", [{"text": "boats"}, {"bbox": "0,0,1,1"}])
def test_an_empty_layer_has_no_hits(tmp_path, query):
    with pytest.warns(UserWarning, match="No "):
        assert search(new_layer(tmp_path), **query).empty


def test_ray_builds_the_shards_that_this_process_would(large, monkeypatch):
    expected = search(large, like="s1_3")
    for file in large.rglob("*.faiss"):
        file.unlink()
    monkeypatch.setattr("rsic_batch.retrieval.compressed.compress", None)  # Not in the workers.
    assert search(large, like="s1_3", ray="local").tile_id.equals(expected.tile_id)


def test_a_layer_in_a_bucket_is_searched_and_exported(layer, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "user_cache_path", lambda name: tmp_path / name)
    for file in layer.rglob("*.*"):
        (bucket / "layer" / file.relative_to(layer).as_posix()).publish(file)
    assert search(f"{bucket}/layer", like="a_3").equals(search(layer, like="a_3"))
    assert not (bucket / "layer/_index").exists()
    export(f"{bucket}/layer", f"{bucket}/all.csv")
    assert (bucket / "all.csv").read().count(b"\n") == 281
    with pytest.raises(InputError, match="inside a layer"):
        export(f"{bucket}/layer", f"{bucket}/layer/all.parquet")
