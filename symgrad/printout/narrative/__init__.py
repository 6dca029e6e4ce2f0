"""What a document says."""
