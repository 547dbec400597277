"""The map page and its server."""
