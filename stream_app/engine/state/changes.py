"""How counts changed, for the way between owners. With numpy, each direction took several passes."""

from stream_app.engine.compiled import entry_point
from stream_app.engine.record import Table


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
