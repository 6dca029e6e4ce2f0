"""What the public functions share, whatever the model and the target."""
