"""The public verbs, which choose between this process and a Ray cluster."""
