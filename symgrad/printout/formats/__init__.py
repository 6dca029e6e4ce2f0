"""How a document is written out."""
