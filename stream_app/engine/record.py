"""Numpy records that are declared as classes, so that mypy knows their fields.

The classes are never instantiated: at run time a record is a row of an array with its class's `dtype`.

>>> class Vote(Record):
...     label: Int16
...     weights: Annotated[Array[float], 3]
>>> Vote.dtype
dtype([('label', '<i2'), ('weights', '<f8', (3,))])
"""

from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Self,
    cast,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]

# A plain `int` or `float` has 64 bits.
Int8 = Annotated[int, "i1"]
Int16 = Annotated[int, "<i2"]
Int32 = Annotated[int, "<i4"]
UInt8 = Annotated[int, "u1"]
UInt16 = Annotated[int, "<u2"]
UInt32 = Annotated[int, "<u4"]
Float32 = Annotated[float, "<f4"]


class Array[Item](np.ndarray[Any, np.dtype[Any]]):
    """An array whose items mypy knows. As a field, it is annotated with its shape."""

    if TYPE_CHECKING:

        @overload  # type: ignore[override, no-overload-impl]
        def __getitem__(self, index: int | tuple[int, int]) -> Item: ...
        @overload
        def __getitem__(self, index: Any) -> Any: ...


class Record:
    """Its fields are packed in the order of their declaration, after those of its base class."""

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        fields = get_type_hints(cls, include_extras=True)
        cls.dtype = np.dtype([(name, _dtype(hint)) for name, hint in fields.items() if name != "dtype"])

    @classmethod
    def zeros(cls, *shape: int) -> Array[Self]:
        return cast(Array[Self], np.zeros(shape, cls.dtype))

    if TYPE_CHECKING:  # outside a kernel, fields are read by name

        def __getitem__(self, field: str) -> Any: ...


def _dtype(hint: Any) -> Any:
    if get_origin(hint) is not Annotated:
        return np.dtype(hint)  # numpy reads a record class's `dtype`
    kind, *notes = get_args(hint)
    return np.dtype((_dtype(*get_args(kind)), tuple(notes)) if get_origin(kind) is Array else notes[0])


def octets(table: Table) -> Table:
    """A view with each record's bytes: numpy would copy records field by field."""
    return table.reshape(-1).view(np.uint8).reshape(-1, table.itemsize)
