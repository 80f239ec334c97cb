"""What one cell holds: a list, an object, or a choice."""

import ast
import re
import warnings
from typing import Any

import msgspec

NO_CHOICE = "(none)"
"""The label of an answer that ticks none of several boxes."""
SEVERAL = " + "
"""Between the choices of one answer."""
JOINED = " +\N{INVISIBLE SEPARATOR} "
"""The same while a file is read, since an option can have a plus of its own."""

_REGION = frozenset(("x", "start", "startOffset", "left", "points", "vertices", "rle", "sequence", "ranges", "bbox"))
_CHOICE = ("choices", "choice", "label", "labels", "rating", "number", "selected", "selection", "text", "value")
_NUMPY_ITEM = re.compile(r"""'[^']*'|"[^"]*"|[\w.+-]+""")


def parse(cell: str | None) -> Any:
    """JSON, or a list or dict as Python or numpy prints it. Other text stays text.

    >>> parse('["a", null]'), parse("['a', nan]"), parse("['a' 'b']"), parse("[sic")
    (['a', None], ['a', None], ['a', 'b'], '[sic')
    """
    if not cell or cell[0] + cell[-1] not in ("[]", "{}", "()"):
        return cell
    try:
        return msgspec.json.decode(cell)
    except msgspec.DecodeError, RecursionError:
        pass
    literal = cell.replace("\N{NO-BREAK SPACE}", " ")
    spaced = cell[0] == "[" and not _NUMPY_ITEM.sub("", literal[1:-1]).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"[{','.join(_NUMPY_ITEM.findall(literal))}]" if spaced else literal, mode="eval")
        value = _literal(tree.body)
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        return cell
    return value if isinstance(value, list | dict) else cell


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.List() | ast.Tuple():
            return list(map(_literal, node.elts))
        case ast.Dict():
            return {str(_literal(key)): _literal(value) for key, value in zip(node.keys, node.values, strict=True)}
        case ast.Name(id="nan" | "NaN") | None:
            return None
        case ast.Call(args=[value, *_]):  # array([1, 2]) or np.int64(1)
            return _literal(value)
    if isinstance(value := ast.literal_eval(node), str | int | float | None):
        return value
    raise ValueError


def as_text(value: Any) -> str | None:
    """As a table holds it."""
    if value is None or isinstance(value, str):
        return (value or "").strip() or None
    return msgspec.json.encode(value).decode()


def is_region(value: Any) -> bool:
    """A box, a span or a drawing, or a list of them: about a part of the task, and so no label for the whole."""
    if isinstance(value, list):
        return any(map(is_region, value))
    return isinstance(value, dict) and not _REGION.isdisjoint(value)


def choice_text(value: Any, between: str = SEVERAL) -> str | None:
    """What was chosen, as one label. Several choices are one label too, whatever their order.

    >>> choice_text({"choices": ["dog", "cat"]}), choice_text({"yes": False, "no": True}), choice_text({"x": 1, "y": 2})
    ('cat + dog', 'no', None)
    """
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return between.join(sorted({text for item in value if (text := choice_text(item, between))})) or None
    if isinstance(value, dict):
        if all(isinstance(flag, bool) for flag in value.values()):
            return choice_text([option for option, chosen in value.items() if chosen], between)
        if is_region(value):
            return None
        if isinstance(value.get("taxonomy"), list):
            paths = [" > ".join(map(str, path)) for path in value["taxonomy"] if isinstance(path, list)]
            return choice_text(paths, between)
        return next((choice_text(value[key], between) for key in _CHOICE if key in value), None)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def ticked_text(value: Any) -> str | None:
    """Like `choice_text`, where an empty list is an answer."""
    return NO_CHOICE if value == [] else choice_text(value, JOINED)
