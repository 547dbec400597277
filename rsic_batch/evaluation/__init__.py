"""Caption metrics and the baselines that stand beside a model."""
