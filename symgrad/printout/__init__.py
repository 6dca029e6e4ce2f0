"""The derivation for readers: notation, documents and the graph picture."""
