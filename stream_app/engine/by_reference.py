"""A numba type that passes a named tuple by its address.

numba spreads a tuple over the arguments of each call, and the state's arrays make over a hundred of them.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.types.containers import NamedTuple
from numba.core.typing.templates import AttributeTemplate, Signature
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

_references: dict[type, Any] = {}


def argument_type(value: object) -> Any:
    """A named tuple always holds arrays of the same types, which numba is slow to work out."""
    if (known := _references.get(type(value))) is not None:
        return known
    usual = numba.typeof(value)
    return _references.setdefault(type(value), Reference(usual)) if isinstance(usual, NamedTuple) else usual


class Reference(types.Type):
    """Its fields can be read as the tuple's. It is valid until the entry point returns."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()


@register_model(Reference)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, reference: Reference, field: str) -> Any:
        return reference.target[reference.target.fields.index(field)]


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, reference: Reference, pointer: Any, field: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(field)))


@unbox(Reference)  # type: ignore[untyped-decorator]
def _place_on_stack(reference: Reference, value: Any, wrapper: Any) -> Any:
    native = wrapper.unbox(reference.target, value)
    return NativeValue(cgutils.alloca_once_value(wrapper.builder, native.value), native.is_error, native.cleanup)


def _words(arrays: Any) -> int:
    return sum(5 + 2 * array.ndim for array in arrays)


def room_for(tuples: Sequence[tuple[Any, ...]]) -> Any:
    """Tuples of arrays are slow to hand to a kernel, so many of them are copied once, to a row of words each."""
    if numba.config.DISABLE_JIT:
        return [None] * len(tuples)
    return np.zeros((len(tuples), _words(tuples[0])), np.int64)


def put(rows: Any, row: int, value: Any) -> None:
    """The tuple must outlive the row."""
    rows[row] = value


def get[Tuple](rows: Any, row: int, like: Tuple) -> Tuple:
    found: Tuple = rows[row]
    return found


@overload(put, jit_options={"_nrt": False})  # type: ignore[untyped-decorator]
def _put(rows: Any, row: Any, value: Any) -> Any:
    def copy(rows: Any, row: Any, value: Any) -> None:
        _store(rows[row].ctypes.data, value)

    return copy


@overload(get, jit_options={"_nrt": False})  # type: ignore[untyped-decorator]
def _get(rows: Any, row: Any, like: Any) -> Any:
    def find(rows: Any, row: Any, like: Any) -> Any:
        return _point(rows[row].ctypes.data, like)

    return find


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing: Any, address: Any, value: Reference) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        words = _words(value.target)
        assert context.get_abi_sizeof(arguments[1].type.pointee) == 8 * words, "numba has changed its arrays"
        builder.store(builder.load(arguments[1]), builder.inttoptr(arguments[0], arguments[1].type))

    return types.none(address, value), build


@intrinsic  # type: ignore[untyped-decorator]
def _point(typing: Any, address: Any, like: Reference) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], arguments[1].type)

    return Signature(like, (address, like), None), build
