"""The readings of a table that has several answers in each row."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stream_app.formats import names
from stream_app.formats.cells import is_region
from stream_app.formats.columns import Columns, Reading, joined
from stream_app.formats.evidence import Sample, agreement, series, spread
from stream_app.formats.names import column_key
from stream_app.formats.reshape import UNTICKED, is_tick_box, lists_in
from stream_app.formats.tables import best_matches

_AGREEING = 0.3
"""Workers reach this kappa on the same tasks. A survey's questions and counts of votes stay near or below 0."""
_MOST_BYSTANDERS = 10
"""A few other columns beside rater1 and rater2 can be more workers, under their names. Many are not."""
_SUMMARY = re.compile(
    r"(?i:majority|consensus|aggregat|agree|adjudicat|resolved|average|median|truth)"
    r"|(?i:(maj|major|final|count|total|mean|gold|golden)(label|vote|answer|score|standard)?s?)(?![a-z])"
)
"""The short words must end there, or Maja and Goldberg would be no workers."""
_NO_COUNT = re.compile(r".*id|idx|index|\(column\d+\)|(n|num)?(count|total|sum|votes|annotators|raters|workers).?|n")
_ANSWERS = re.compile("|".join((*names.LABEL, "ann?ot", "^ann?$", "^[warlc]$", "expert", "model", "lf")))
_IDS = (*names.WORKER, ".*id", "who", "name")
_PLAIN_ANSWERS = re.compile("label|annotation|rating|judge?ment|vote")
_NO_NAME = re.compile(
    "actual|expected|pred(icted|iction)?|true|before|after|pre|post|old|new|previous|current|first|second|primary"
    "|secondary|source|src|target|tgt|origin(al)?|destination|from|to|start|end|left|right|home|away|birth"
)
"""What tells two columns of the same values apart when they are not people."""
_TICKS = "true|false|yes|no|(un)?checked"
_WITHOUT_MEANING = r"[-+\d.,]+|yes|no|[yntfx]|true|false|n/?a"
"""Values that any two questions can share."""


def _is_person(name: str) -> bool:
    return re.search(names.PERSON, column_key(name)) is not None


def near_raters(header: list[str]) -> list[str]:
    """If some columns are numbered like workers, those and the ones that could bear on how they are read."""
    numbered = series(header)
    raters = [found.keys() for stem, found in numbered.items() if _is_person(stem[0]) or stem[0] == "label"]
    if not raters:
        return []
    alike = {name for found in numbered.values() if found.keys() in raters for name in found.values()}
    near = {name for name in header if name in alike or _is_person(name) or _ANSWERS.search(column_key(name))}
    rest = [name for name in header if name not in near and not re.fullmatch(names.CONTENT, column_key(name))]
    return [*near, *(rest if len(rest) <= _MOST_BYSTANDERS else [])]


def in_columns(sample: Sample, free: list[str], columns: Columns) -> Iterator[Reading]:
    """A column for each worker, task or option, among the columns that have no other use."""
    table = sample.table
    final = table.matching("label")
    answers = [name for name in free if not _SUMMARY.search(name) and final != [name]]
    numbered = {stem: found for stem, found in series(answers).items() if len(table.filled(found.values())) > 1}
    has_worker = bool(columns.worker or table.find(names.WORKER))
    wanted = column_key(columns.label or "")
    people = {stem: found for stem, found in numbered.items() if re.fullmatch("|".join(_IDS), "".join(stem))}
    # Those who labelled one task are never the same, as their labels often are.
    people = {stem: found for stem, found in people.items() if _all_differ(sample.rows(list(found.values())))}

    groups: dict[tuple[str, ...], bool] = {}
    for stem, found in numbered.items():
        group = list(found.values())
        if wanted not in "".join(stem) or (not sample.are_labels(*group) and not _is_person(stem[0])):
            continue
        is_answer = _ANSWERS.search(stem[0]) and (not has_worker or bool(people))
        who = [ids for other, ids in people.items() if ids.keys() == found.keys() and other != stem]
        if who:
            pairs = replace(columns, worker=table.option_for(*who[0].values()), label=table.option_for(*group))
            sure = not sample.is_small or bool(is_answer and _PLAIN_ANSWERS.search(stem[0]))
            yield Reading(
                "each label has its worker beside it",
                pairs,
                1,
                sure and sample.are_alike(group) and any(map(_is_person, who[0].values())),
            )
        sure = _is_person(stem[0]) and (sample.is_small or stem not in people)
        sure = sure or bool(is_answer and _agree_enough(sample, stem[0], group))
        sure = sure and not who and sample.are_labels(*group) and sample.are_alike(group)
        groups[tuple(group)] = sure and not (stem in people and len(numbered) > len(people))
    for group in [] if wanted else sample.groups(answers):
        inside = [known for known in groups if set(known) <= set(group)]
        extras = set(group).difference(*inside)
        if inside and any(not re.search(r"\d", name) for name in extras):
            groups |= dict.fromkeys([*inside, tuple(group)], False)
        elif not inside:
            is_new = not any(set(group) <= set(known) for known in groups)
            voters = group if all(map(_is_person, group)) else sample.without_majority(group)
            sure = is_new and voters == group and not any(groups.values()) and not has_worker
            groups |= dict.fromkeys([tuple(voters)] * (len(voters) > 1), False)
            groups[tuple(group)] = sure and _are_people(sample, group)

    prior = 1 if table.matching(f"{names.RESPONDENT}|timestamp") else 0.15
    for chosen, sure in groups.items():
        rows, option = sample.rows(chosen), table.option_for(*chosen)
        kappa, unnamed = sample.agreement(chosen), replace(columns, label=None)
        if any(len(set(row)) != 1 for row in rows) or sure or _is_person(chosen[0]):  # or else they are copies
            if not columns.worker:
                rank = kappa * (1 - 1 / len(chosen))
                yield Reading("a column for each worker", replace(unnamed, worker=option), rank, sure)
            if not _is_person(chosen[0]):
                survey = replace(unnamed, task_columns=option)
                yield Reading("a row for each worker, and a column for each task", survey, prior - abs(kappa) / 2)
    if not wanted:
        yield from _for_each_label(sample, free, columns, has_worker)


def _agree_enough(sample: Sample, stem: str, group: list[str]) -> bool:
    """The less that the names and values rule out a survey or counts, the more the columns must agree."""
    if sample.is_small and _PLAIN_ANSWERS.search(stem):
        return True
    if _all_differ(sample.rows(group)):  # several labels of one task
        return False
    if re.search("label|annotation", stem) and "0" not in (pool := sample.pooled(group)) and len(pool) <= 10:
        return sample.agreement(group) > -_AGREEING / 2
    weak = sample.all_fit(_WITHOUT_MEANING, *group) or re.search("answer|response", stem)
    return sample.agreement(group) > (_AGREEING if weak else _AGREEING / 3)


def _all_differ(rows: list[list[str]]) -> bool:
    return all(len(set(row)) == len(row) for row in rows)


def _are_people(sample: Sample, group: list[str]) -> bool:
    """Such as rater_a and rater_b, or Ann and Bob. Only their agreement tells the latter from several questions."""
    if not sample.are_labels(*group) or any(name.startswith("(column") or name.isdigit() for name in group):
        return False
    if all(map(_is_person, group)):
        return sample.is_small or sample.agreement(group) > 0
    return (
        all(map(_could_be_name, group))
        and any(len(set(row)) > 1 for row in sample.rows(group))
        and not sample.all_fit(_WITHOUT_MEANING, *group)
        and sample.agreement(group) > _AGREEING
    )


def _could_be_name(name: str) -> bool:
    words = re.findall(r"[^\W_]+", name.lower())
    return len(name.split()) <= 2 and not names.is_known(name) and not any(map(_NO_NAME.fullmatch, words))


def _for_each_label(sample: Sample, free: list[str], columns: Columns, has_worker: bool) -> Iterator[Reading]:
    table = sample.table
    free = [name for name in free if not _NO_COUNT.fullmatch(column_key(name))]
    numbers = [name for name in free if sample.values[name] and sample.all_fit(r"\d{1,6}", name)]
    free = [name for name in free if not names.is_known(name) and not _is_person(name)]
    if len({sum(map(int, row)) for row in sample.rows(numbers)}) > 1:  # equal totals outweigh any name
        numbers = [name for name in numbers if name in free]
    boxes = [name for name in free if is_tick_box(sample.values[name])]
    bits = [name for name in boxes if sample.values[name] and sample.all_fit("[01]", name)]
    marks = [name for name in boxes if table.frame[name].has_nulls() or sample.all_fit(_TICKS, name)]
    for group in _families(bits) or _families(table.filled(marks)):
        ticks = [sum(cell not in UNTICKED for cell in row) for row in sample.rows(group)]
        choices = replace(columns, choices=table.option_for(*group))
        if has_worker or ticks.count(1) == len(ticks):
            yield Reading("a column for each option, ticked or not", choices, (ticks.count(1) / len(ticks)) ** 4)
    for group in [] if has_worker else _families(numbers):
        rows = [list(map(int, row)) for row in sample.rows(group)]
        if all(len(row) == len(group) for row in rows):  # without a column that is the sum of the others
            group = [name for at, name in enumerate(group) if any(2 * row[at] != sum(row) for row in rows)] or group
        totals = {sum(map(int, row)) for row in sample.rows(group)}
        counts = replace(columns, counts=table.option_for(*group))
        yield Reading("a column for each label, with its number of votes", counts, 1 / len(totals) + 0.1)


def _families(candidates: list[str]) -> list[list[str]]:
    """Those that start with one word, as count_cat and count_dog do, and all of them."""
    families = defaultdict(list)
    for name in candidates:
        if start := re.match(r".*\.|[^\W_]+[\W_]", name):
            families[start[0]].append(name)
    groups = [group for group in families.values() if 1 < len(group) < len(candidates)][:3]
    return groups + [candidates] * (len(candidates) > 1)


def in_cells(sample: Sample, free: list[str], columns: Columns) -> Iterator[Reading]:
    """A list of votes in one cell."""
    table = sample.table
    places = spread(table.frame.height, 200)
    lists = {}
    for name in free:
        if any(re.search(r"^[\[{]|[|;,#\s]", value) for value in sample.values[name]):
            values = lists_in(table.frame[name][places].to_list())
            if any(len(value) > 1 or (value and isinstance(next(iter(value)), dict)) for value in values):
                lists[name] = values
    lengths = {name: list(map(len, values)) for name, values in lists.items()}
    workers = [name for name in lists if _are_workers(name, lists[name])]
    for name, values in lists.items():
        if columns.label and name not in table.named("label", columns.label):
            continue
        listing = replace(columns, label=None, votes=joined([name]))
        items = [item for value in values for item in (value.values() if isinstance(value, dict) else value)]
        if objects := [item for item in items if isinstance(item, dict)]:
            keys = list({key: None for item in objects for key in item})
            plain = best_matches(keys, names.WORKER) and best_matches(keys, (*names.LABEL, "value"))
            if not is_region(objects) and 2 * len(objects) > len(items):
                yield Reading("a list of answers in each row", listing, 0.8, bool(plain))
            continue
        if all(isinstance(item, list) for item in items) and all(isinstance(row, dict) for row in values if row):
            by_label = replace(listing, worker=listing.votes, label=joined([f"{name}.key"]))
            yield Reading("a list of workers for each label", by_label, 0.75)
        elif all(isinstance(item, list) and len(item) == 2 for item in items):
            pairs = replace(listing, worker=joined([f"{name}.0"]), label=joined([f"{name}.1"]))
            yield Reading("a list of workers, each with a vote", pairs, 0.8)
        votes = [[str(item).strip() for item in (row.values() if isinstance(row, dict) else row)] for row in values]
        distinct = {vote for row in votes for vote in row}
        bracketed = sample.all_fit(r"(?s)[\[{(].*", name)
        called_so = bool(_ANSWERS.search(column_key(name))) and "." not in name
        recur = len(distinct) <= max(len(items) / 3, 5) and (bracketed or called_so or agreement(votes) > _AGREEING)
        if (
            not (recur or columns.label)
            or (name in workers and _is_person(name))
            or not (bracketed or _has_votes(votes, name, workers))
        ):
            continue
        beside = [other for other in lists if other != name and _mostly_equal(lengths[other], lengths[name])]
        if who := [other for other in beside if other in workers and not columns.worker]:
            sure = called_so and _is_person(who[0])
            yield Reading("a list of votes beside a list of workers", replace(listing, worker=joined(who[:1])), 1, sure)
            continue
        is_map = any(isinstance(value, dict) for value in values)
        numbers = all(re.fullmatch(r"[-\d.]+|true|false", vote.lower()) for vote in distinct)
        # Several choices never repeat, a tag for each token has the tokens beside it, and numbers can be counts.
        rivals = [other for other in lists if other != name and _ANSWERS.search(column_key(other))]
        sure = called_so and bracketed and not (is_map or numbers or beside or rivals or _all_differ(votes))
        sure = sure and len(set(lengths[name])) <= 3 and not table.find(names.WORKER) and agreement(votes) > 0
        yield Reading(f"a {'map from worker to vote' if is_map else 'list of votes'} in each row", listing, 0.7, sure)
        if bracketed and all(vote.isdigit() for vote in distinct) and (is_map or len(set(lengths[name])) == 1):
            yield Reading("a number of votes for each label", replace(listing, votes=None, counts=f"{name}.*"), 0.6)
        if bracketed and not is_map and _all_differ(votes):
            yield Reading("one answer with several choices", replace(listing, votes=None, choices=joined([name])), 0.5)


def _mostly_equal(first: list[int], second: list[int]) -> bool:
    """One damaged row should be reported, and not change how the rest is read."""
    return sum(map(operator.eq, first, second, strict=False)) >= 0.9 * len(first)


def _has_votes(rows: list[list[str]], name: str, workers: list[str]) -> bool:
    """Separated text in which nothing ever repeats is rather one label of several words."""
    return not _all_differ(rows) or any(other != name and _is_person(other) for other in workers)


def _are_workers(name: str, lists: list[Any]) -> bool:
    if not all(isinstance(row, list) and all(isinstance(item, str | int) for item in row) for row in lists):
        return False
    return _all_differ(lists) and (_is_person(name) or column_key(name).endswith(("ids", "id", "names")))
