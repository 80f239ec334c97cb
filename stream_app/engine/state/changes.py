"""How counts changed, and evidence by column, for the way between owners. With numpy each took several passes."""

from stream_app.engine.compiled import entry_point
from stream_app.engine.record import Table

BLOCK = 64  # rows that are turned at a time, so that both sides stay in the cache


@entry_point
def list_changes(cells: Table, rows: Table, before: Table, places: Table, amounts: Table) -> int:
    """`before` has these rows as they were. Fills in each changed cell's place in it, and returns their number."""
    count, width = 0, before.shape[1]
    for place in range(len(rows)):
        for column in range(width):
            amount = cells[rows[place], column] - before[place, column]
            if amount:
                places[count], amounts[count] = place * width + column, amount
                count += 1
    return count


@entry_point
def add_changes(cells: Table, rows: Table, columns: Table, places: Table, amounts: Table) -> None:
    """`rows` and `columns` say where the sender's are now. A column that is gone has -1."""
    for change in range(len(places)):
        row, column = divmod(places[change], len(columns))
        if columns[column] >= 0:
            cells[rows[row], columns[column]] += amounts[change]


@entry_point
def transpose(source: Table, first: int, target: Table) -> None:
    """As many of the source's columns as the target has rows, from the first on."""
    for start in range(0, len(source), BLOCK):
        for column in range(len(target)):
            for row in range(start, min(start + BLOCK, len(source))):
                target[column, row] = source[row, first + column]
