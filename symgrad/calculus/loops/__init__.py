"""The gradient of a loop is a loop: the body's gradient, run backwards over saved values."""
