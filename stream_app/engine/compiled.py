"""How the engine's functions become machine code, once for each version of the source."""

import hashlib
import logging
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self, cast

import numba
from numba.core.caching import FunctionCache, UserProvidedCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from platformdirs import user_cache_path

from stream_app.engine.by_reference import argument_type

log = logging.getLogger(__name__)
_compiling = threading.Lock()  # the cache's folder is a global of numba's
# A kernel for one record also serves another that begins with the same fields, which is as we want it.
warnings.filterwarnings("ignore", ".* has been considered a subtype of ", numba.NumbaExperimentalFeatureWarning)

# Without numba's runtime a kernel cannot allocate, and counts no references: it runs and compiles faster.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only other kernels call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, pipeline_class=_Callee, **_OPTIONS))


def inlined_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel for a loop over the labels. Inlining every kernel would make compiling slow."""
    return cast(
        Function, numba.njit(function, no_cpython_wrapper=True, pipeline_class=_Callee, forceinline=True, **_OPTIONS)
    )


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that Python calls, always with the same types: only the first call looks at them."""
    machine_code: Callable[..., Any] | None = None

    def call(*arguments: Any) -> Any:
        nonlocal machine_code
        if machine_code is None:
            with _compiling:
                machine_code = _compile(function, tuple(map(argument_type, arguments)))
        return machine_code(*arguments)

    return function if numba.config.DISABLE_JIT else cast(Function, call)


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    if not any(_cache_folder().glob(f"*.{function.__name__}-*.nbi")):
        _announce()
    usual, numba.config.CACHE_LOCATOR_CLASSES = numba.config.CACHE_LOCATOR_CLASSES, f"{__name__}.CacheLocator"
    try:
        dispatcher = numba.njit(function, nogil=True, **_OPTIONS)  # so that the two agents overlap
        dispatcher._cache = _Cache(function)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = usual
    with suppress(OSError):  # the cache cannot be written, so the next process compiles too
        dispatcher.compile(signature)
    return dispatcher.get_overload(signature)


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only linked into an entry point's: numba would optimise it anew, with its callees, at each level."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Callee(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Before it looks in its cache, numba loads all that it can compile, scipy included. That takes half a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._load_overload(signature, context)


class CacheLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """numba's own locators pass over a folder that is read-only, as an image's is."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self:
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(_cache_folder())


@cache
def _announce() -> None:
    log.warning("Compiling the engine. This takes some seconds, once.")


@cache
def _cache_folder() -> Path:
    """Named for the whole source, since numba alone would miss a change to a callee in another file."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = numba.config.CACHE_DIR or user_cache_path("minanswers")
    return Path(root, hashlib.sha256(source).hexdigest()[:16])
