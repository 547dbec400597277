import rsic_batch
from rsic_batch.inference.folder import FILES, open_model
from tests.tiny import recipe


def test_two_workers_train_through_a_bucket(bucket, tiny_dataset, tiny_language_models):
    settings = recipe(tiny_language_models["t5"], epochs=1)
    model = rsic_batch.train(tiny_dataset, str(bucket / "model"), recipe=settings, workers=2)
    assert {entry.base_name for entry in (bucket / "model").entries()} == set(FILES)
    assert len(open_model(model).gallery()) == 32
    assert [entry.base_name for entry in (bucket / "model.training").entries()] == ["logs"]
