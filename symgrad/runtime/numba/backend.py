"""The way to Numba's LLVM. No other file touches Numba, since little of this is its public API."""

from __future__ import annotations

import os
from typing import Any

from numba.core import codegen, config
from numba.core.cgutils import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.misc.appdirs import AppDirs

# LLVM's types and instructions.
_ir: Any = ir
_compiler_lock: Any = global_compiler_lock
if hasattr(os, "register_at_fork"):
    # A child would wait for ever if another thread held the lock at the fork.
    os.register_at_fork(
        before=_compiler_lock.acquire,
        after_in_parent=_compiler_lock.release,
        after_in_child=_compiler_lock.release,
    )


def _numba_setting(name: str) -> Any:
    return getattr(config, name)


def _user_cache_folder() -> str:
    return AppDirs(appname="numba", appauthor=False).user_cache_dir


class _Backend:
    """Compiles for the processor that Numba has chosen. Loaded code is never freed."""

    def __init__(self) -> None:
        jit = cpu_target.target_context.codegen()
        self.machine, self.engine, self.llvm = jit._tm, jit._engine._ee, codegen.ll
        self.triple, cpu, self.features = jit.magic_tuple()
        self.layout = str(jit.target_data)
        # All that the machine code depends on, besides its source.
        self.identity = f"{self.triple} {cpu} {self.features} {self.llvm.llvm_version_info}"

    def compile(self, source: str, name: str, symbol: str) -> bytes:
        """An object file that holds the function `name` under `symbol`."""
        module = self.llvm.parse_assembly(source)
        module.triple, module.data_layout = self.triple, self.layout
        module.get_function(name).name = symbol
        module.verify()
        # The source is vectorized and unrolled already.
        options = self.llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = options.loop_interleaving = False
        options.loop_vectorization = options.slp_vectorization = False
        passes = self.llvm.create_pass_builder(self.machine, options)
        passes.getModulePassManager().run(module, passes)
        return self.machine.emit_object(module)

    def load(self, code: bytes) -> None:
        self.engine.add_object_file(self.llvm.ObjectFileRef.from_data(code))
        self.engine.finalize_object()

    def address(self, symbol: str) -> int:
        """0 if it is not loaded."""
        return self.engine.get_function_address(symbol)
