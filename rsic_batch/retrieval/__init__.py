"""Sharded FAISS search, the gallery of captioned examples, and consensus."""
