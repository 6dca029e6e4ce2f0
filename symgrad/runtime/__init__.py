"""The fixed code of generated modules. Each module gets a copy of the definitions that it uses."""
