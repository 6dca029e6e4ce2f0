"""An interpreter of the model's syntax tree, which shares nothing with the compiler."""
