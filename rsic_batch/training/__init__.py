"""One training loop and the steps that turn a dataset into a model folder."""
