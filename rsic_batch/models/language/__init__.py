"""The frozen language model, and the cache that lets tiles share its work."""
