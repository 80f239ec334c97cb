"""Exports that keep answers inside JSON. Each becomes a table with a row per worker and a column per question."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from stream_app.errors import InputError
from stream_app.formats.cells import JOINED, NO_CHOICE, as_text, choice_text, is_region, parse, ticked_text
from stream_app.formats.delimited import ROW
from stream_app.formats.names import TASK
from stream_app.formats.reshape import ticked, with_rows
from stream_app.formats.tables import Table, best_matches

UNPACKED = "answer:"
"""Before the name of a question that was taken out of JSON, since a column may have the same name."""
ITEM = "item_index"
"""Which of the several items in a task an answer is for."""
_LENGTH = "\0length"

Fields = dict[str, Any]


def _unpack(table: Table, columns: list[str], read: Callable[..., Iterable[Fields]]) -> Table:
    """`read` turns a row's cells in these columns into any number of rows, which keep its other cells."""

    def rows() -> Iterator[tuple[int, dict[str, str | None]]]:
        for at, (row, *cells) in enumerate(table.frame.select(ROW, *columns).iter_rows()):
            try:
                for fields in read(*[parse(cell) or [] for cell in cells]):
                    yield at, {name: as_text(choice_text(value, JOINED)) for name, value in fields.items()}
            except AttributeError, LookupError, TypeError, ValueError, RecursionError:
                raise InputError(
                    f"row {row}: {columns[0]!r} is not as the platform writes it: mend or delete it"
                ) from None

    return table.with_frame(with_rows(table.frame.drop(columns), rows()))


def _label_studio_answers(annotation: Fields) -> dict[int | None, Fields]:
    """For the whole task, under None, and for each of its items. A result with a region's id is about that region."""
    results = [result for result in annotation.get("result") or [] if "from_name" in result and "value" in result]
    regions = {result.get("id") for result in results if len(results) > 1 and is_region(result["value"])} - {None}
    answers: defaultdict[int | None, Fields] = defaultdict(dict)
    for result in results:
        given, question = answers[result.get(ITEM)], UNPACKED + result["from_name"]
        given[question] = None if question in given or result.get("id") in regions else result["value"]
    return answers


def _label_studio_header(annotation: Fields) -> Fields:
    worker = annotation.get("completed_by")
    return {
        "completed_by": worker.get("id", worker.get("email")) if isinstance(worker, dict) else worker,
        "created_at": annotation.get("created_at"),
        "was_cancelled": annotation.get("was_cancelled") or annotation.get("skipped"),
        "ground_truth": annotation.get("ground_truth"),
        "last_action": annotation.get("last_action"),
    }


def label_studio_annotation(annotation: Fields) -> Fields:
    return _label_studio_header(annotation) | _label_studio_answers(annotation).get(None, {})


def label_studio(table: Table) -> Table:
    def rows(annotations: list[Fields]) -> Iterator[Fields]:
        for annotation in annotations:
            for item, answers in (_label_studio_answers(annotation) or {None: {}}).items():
                yield _label_studio_header(annotation) | answers | ({} if item is None else {ITEM: item})

    return _unpack(table, table.matching("annotations|completions")[:1], rows)


def label_studio_flat(table: Table) -> Table:
    """Several choices for the task are an object. A list has an entry for each region, or else for each item."""
    frame, task = table.frame, pl.col(table.matching("id")[0])
    nested = {name: frame[name].filter(frame[name].str.contains(r"^[\[{]")).unique() for name in table.names}
    regions = [name for name, cells in nested.items() if any(map(is_region, map(parse, cells)))]

    def per_region(name: str) -> bool:
        """All workers have the same items, but not the same regions."""
        lengths = {cell: len(value) for cell in nested[name] if isinstance(value := parse(cell), list)}
        if max(lengths.values(), default=1) < 2:
            return False
        length = pl.col(name).replace_strict(lengths, default=1)
        return bool(regions) or frame.drop_nulls(name).select((length != length.max().over(task)).any()).item()

    return table.with_frame(frame.drop({*regions, *filter(per_region, table.names)}))


def _listed_answers(value: Any) -> list[Any]:
    return value.split("|") if isinstance(value, str) else value if isinstance(value, list) else [value]


def holds_items(cells: pl.Series, any_list: bool) -> bool:
    """Whether these are lists with an answer for each of several tasks. Several choices never repeat, and are flat."""
    some = cells.filter(cells.str.contains(r"^\[" if any_list else r"^\[|\|")).head(1000)
    lists = [items for cell in some if len(items := _listed_answers(parse(cell))) > 1 and not is_region(items)]
    return any(any_list or isinstance(items[0], dict) or len(set(map(str, items))) < len(items) for items in lists)


def one_row_per_item(table: Table, tasks: list[str], name: str) -> Table:
    """An item goes by its id. With none, it goes by its place, which a shorter list leaves in doubt."""

    def rows(value: Any) -> Iterator[Fields]:
        answers = _listed_answers(value) or [None]
        ids = best_matches(list(answers[0]), (*TASK[:-1], ".*id")) if isinstance(answers[0], dict) else []
        length = len(answers) if value and not ids else None
        for place, answer in enumerate(answers):
            yield {ITEM: answer[ids[0]] if ids else place, name: answer, _LENGTH: length}

    table, length = _unpack(table, [name], rows), pl.col(_LENGTH).cast(pl.Int64)
    if tasks and (short := table.frame.filter(length < length.max().over(map(pl.col, tasks)))).height:
        raise InputError(
            f"row {short[ROW][0]} has fewer answers in {name!r} than others of its task: mend or delete it"
        )
    return table.with_frame(table.frame.drop(_LENGTH))


def zooniverse(table: Table) -> Table:
    """Every workflow numbers its questions from T0, and a later version can ask another question under a number."""
    asked: dict[tuple[str, str, str], tuple[str, str]] = {}

    def answers(annotations: list[Fields], workflow: str, version: str = "") -> Fields:
        found: Fields = {}
        for annotation in filter(None, annotations):
            value = annotation.get("value")
            if isinstance(value, list) and value and all(isinstance(part, dict) and "task" in part for part in value):
                found |= answers(value, workflow, version)  # a combo task
            elif "task" in annotation and "markIndex" not in annotation:
                question = (workflow, annotation["task"], re.sub(r"\W", "", annotation.get("task_label") or "").lower())
                found[asked.setdefault(question, (f"{UNPACKED}{len(asked)}", version))[0]] = ticked_text(value)
        return found

    sources = [*table.matching("annotations")[:1], *table.matching("workflowid"), *table.matching("workflowversion")]
    table = _unpack(table, sources, lambda cell, *workflow: [answers(cell, *(text or "" for text in workflow))])
    # Nothing drawn is an empty list too.
    asked = {key: at for key, at in asked.items() if (table.frame[at[0]] != NO_CHOICE).any()}
    wordings = Counter((workflow, task) for workflow, task, _ in asked)
    workflows = Counter(task for _, task in wordings)
    names: dict[str, str] = {}
    for (workflow, task, _), (column, version) in asked.items():
        name = f"{workflow}/" * (workflows[task] > 1) + task + f"@{version}" * (wordings[workflow, task] > 1)
        while UNPACKED + name in names.values():  # one version in several languages
            name += "+"
        names[column] = UNPACKED + name
    frame = table.frame.drop(set(table.matching(UNPACKED + ".+")) - set(names)).rename(names)
    if not table.matching("subjectids?"):  # older exports have it only as the key of the subject's data
        frame = frame.with_columns(subject_ids=pl.col(table.matching("subjectdata")[0]).str.extract(r'"(\d+)"'))
    return table.with_frame(frame)


def prodigy(table: Table) -> Table:
    """No choice is an answer, unless exactly one was asked for."""
    accept = table.matching("accept")[0]
    config = pl.col("config") if "config" in table.names else pl.lit("")
    single = config.str.contains(r"""choice_style["']: ?["']single""").fill_null(False)
    none = pl.when((pl.col(accept) == "[]") & ~single).then(pl.lit(NO_CHOICE))
    return table.with_frame(table.frame.with_columns(none.otherwise(accept).alias(accept)))


def _radio_buttons(names: list[str]) -> dict[str, tuple[str, str]]:
    """The question and label of buttons without a value: one question, or one for each number in yes_1, no_1, yes_2."""
    parts = {name: match.groups() for name in names if (match := re.fullmatch(r"(\D*)(\d+)(.*)", name))}
    numbered = {name: (f"choice_{n}", (start + end).strip("_- ")) for name, (start, n, end) in parts.items()}
    questions, labels = (len({found[at] for found in numbered.values()}) for at in (0, 1))
    is_grid = min(questions, labels) > 1 and questions * labels == len(names)
    return numbered if is_grid and len(numbered) == len(names) else {name: ("choice", name) for name in names}


def _form_answers(form: Fields) -> Fields:
    buttons = {name: value["on"] for name, value in form.items() if isinstance(value, dict) and list(value) == ["on"]}
    if len(buttons) > 1:
        questions: defaultdict[str, Fields] = defaultdict(dict)
        for name, (question, label) in _radio_buttons(list(buttons)).items():
            questions[question][label] = buttons[name]
        form = {name: value for name, value in form.items() if name not in buttons} | questions
    return {UNPACKED + name: _form_value(value) for name, value in form.items()}


def _form_value(value: Any) -> Any:
    unticked = isinstance(value, dict) and len(value) > 1 and all(flag is False for flag in value.values())
    return NO_CHOICE if unticked or value == {"labels": []} else value


def mturk(table: Table) -> Table:
    """Crowd HTML forms give all answers as one JSON cell, or a true-or-false column for each option. {} is empty."""
    if packed := table.matching(r"answer\.taskanswers"):
        return _unpack(table, packed, lambda forms: [_form_answers(forms[0] if forms else {})])
    table = table.with_frame(table.frame.with_columns(pl.col(table.matching(r"answer\..+")).replace("{}", None)))
    options: defaultdict[str, dict[str, str]] = defaultdict(dict)
    buttons = {}
    for name in table.matching(r"answer\..+\..+"):
        if table.frame.select(pl.col(name).str.to_lowercase().is_in(["true", "false"]).all()).item():
            question, _, option = name.rpartition(".")
            if option == "on" or question.casefold() == f"answer.{option}".casefold():
                buttons[question.partition(".")[2]] = name
            else:
                options[question][name] = option
    for button, (question, option) in _radio_buttons(list(buttons)).items():
        options[UNPACKED + question][buttons[button]] = option
    groups = {question: group for question, group in options.items() if len(group) > 1}
    frame = table.frame.with_columns(ticked(group).alias(question) for question, group in groups.items())
    return table.with_frame(frame.drop(name for group in groups.values() for name in group))


def sagemaker(table: Table) -> Table:
    """Answers are found at any depth, since a job's own name is among the keys of its output manifest."""

    def rows(*values: Any) -> Iterator[Fields]:
        for value in values:
            if isinstance(value, dict) and "workerId" in value:
                form = value.get("answerContent") or parse(value.get("annotationData", {}).get("content")) or {}
                yield {"workerId": value["workerId"], "time": value.get("submissionTime")} | _form_answers(form)
            elif isinstance(value, dict | list):
                yield from rows(*(value.values() if isinstance(value, dict) else value))

    return _unpack(table, [name for name in table.names if table.frame[name].str.contains('"workerId"').any()], rows)


def argilla(table: Table) -> Table:
    """Version 2 has three lists for each question, or all under `responses`. Version 1 has a column for each."""
    frame = table.frame
    columns = table.matching(r".+\.responses(\.users|\.status)?") or [
        name for name in table.names if frame[name].str.contains("""["']user_id["']""").any() and name != "metadata"
    ]

    def responses(name: str, cells: Fields) -> Iterator[tuple[str, Fields]]:
        cell = cells[name]
        if name.endswith(".responses"):
            cell = {"value": cell, "user_id": cells[f"{name}.users"], "status": cells.get(f"{name}.status")}
        if isinstance(cell, dict) and "user_id" in cell:
            lists = {key: values for key, values in cell.items() if values}
            cell = [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
        for question, given in (cell if isinstance(cell, dict) else {name.removesuffix(".responses"): cell}).items():
            for response in given or []:
                for inner, value in (response.get("values") or {question: response}).items():
                    yield inner, response | {"value": value.get("value")}

    def rows(*values: Any) -> Iterable[Fields]:
        cells = dict(zip(columns, values, strict=True))
        users: dict[Any, Fields] = {}
        for name in (name for name in columns if not name.endswith((".users", ".status"))):
            for place, (question, response) in enumerate(responses(name, cells)):
                user = response.get("user_id")
                fields = users.setdefault(user or place, {"user_id": user, "status": response.get("status")})
                fields[UNPACKED + question] = ticked_text(response["value"])
        return users.values()

    ids = pl.coalesce(*table.matching("id"), *table.matching("externalid"), pl.col(ROW).cast(pl.String))
    return _unpack(table.with_frame(frame.with_columns(id=ids)), columns, rows)
