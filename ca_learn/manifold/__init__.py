"""Embeddings that keep distances or neighbourhoods."""
