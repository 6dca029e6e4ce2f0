"""Primitives beyond NumPy's core, one file to a subject. Importing this enters them all.

`@define("name")` gives a function to every module, and `@define("scipy.signal.name")` to one.
"""

import importlib
import pkgutil

for _file in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_file.name}")
