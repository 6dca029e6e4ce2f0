"""The reference's operations beyond NumPy's core: in each file, a subclass of `Operations`.

A method is named like its primitive, and `scipy_signal_name` stands for `scipy.signal.name`.
"""

import importlib
import pkgutil

from symgrad.checking.reference.operations import Operations

for _file in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_file.name}")

Vocabulary: type[Operations] = type("Vocabulary", (*Operations.__subclasses__(), Operations), {})
