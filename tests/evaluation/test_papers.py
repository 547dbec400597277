import shutil

from benchmarks import papers
from rsic_batch.training.recipe import load_recipe


def test_the_rows_are_distinct_valid_recipes():
    recipes = {load_recipe(row.recipe).model_dump_json() for row in papers.ROWS.values()}
    assert len(recipes) == len(papers.ROWS)
    assert all(
        row.encoder in papers.ENCODERS for row in (papers.FUSION | papers.MULTISCALE).values()
    )


def test_scores_are_printed_beside_the_papers(tiny_dataset, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(papers, "METRICS", ("CIDEr",))
    results = {}
    for name in ("b0-supcon", "t5-cold"):
        shutil.copytree(tiny_model, tmp_path / name)
        papers.score_row(name, tiny_dataset, tmp_path)
        results[name] = papers.stored_result(name, tmp_path)
    text = "\n".join(papers.tables(results))
    cider = results["t5-cold"]["scores"]["beam"]["CIDEr"]["value"]
    assert f"| T5-small, cold fusion | {cider:.3f} (" in text
    assert ") / 3.455 |" in text
    assert "| EfficientNet-B0, SupCon | 1.000" in text
    assert "COCO" not in text
