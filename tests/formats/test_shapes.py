"""One small crowd, saved in every shape. Each file is read as it was made, unaided or with options that it prints."""

import csv
import json
import random
import shlex
from collections import Counter

import pytest

from stream_app import InputError
from stream_app.formats import Columns, read_answers, read_truth

LABELS, WORKERS, TASKS = ["oak", "elm", "ash"], ["ida", "max", "noa", "raj"], [f"leaf{n}" for n in range(30)]
_random = random.Random(4)
TRUTH = {task: _random.choice(LABELS) for task in TASKS}
VOTES = {task: [TRUTH[task] if _random.random() < 0.7 else _random.choice(LABELS) for _ in WORKERS] for task in TASKS}
LONG = [(task, worker, label) for task in TASKS for worker, label in zip(WORKERS, VOTES[task], strict=True)]
ANONYMOUS = [(task, None, label) for task, _, label in LONG]
NUMBERED = [(task, f"rater{WORKERS.index(worker)}", label) for task, worker, label in LONG]
RATERS = [f"rater{number}" for number in range(4)]
BY_WORKER = {worker: [VOTES[task][at] for task in TASKS] for at, worker in enumerate(WORKERS)}


def ticks(label, on=1, off=0):
    return [on if label == option else off for option in LABELS]


def counts(task):
    return [VOTES[task].count(label) for label in LABELS]


def full_width(text):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in text)


def hits(header, cells):
    """Three tasks in each row of Mechanical Turk's results. `cells` is given them and a worker's labels for them."""
    rows = (
        [at // 3, w, *cells(TASKS[at : at + 3], BY_WORKER[w][at : at + 3])] for at in range(0, 30, 3) for w in WORKERS
    )
    return [["HITId", "WorkerId", *header], *rows]


def in_threes(part):
    return [(f"{TASKS.index(t) // 3} | {part(TASKS.index(t))}", w, label) for t, w, label in LONG]


def answers_of(task):
    return [{"annotator": worker, "label": label} for worker, label in zip(WORKERS, VOTES[task], strict=True)]


@pytest.fixture
def save(tmp_path):
    def write(content):
        """A list of lists is saved as CSV, and all else as JSON."""
        with (tmp_path / "file").open("w", newline="") as file:
            is_table = isinstance(content, list) and isinstance(content[0], list)
            csv.writer(file).writerows(content) if is_table else json.dump(content, file)
        return tmp_path / "file"

    return write


def parsed(options):
    fields, words = {}, shlex.split(options)
    while words:
        name = words.pop(0)[2:].replace("-", "_")
        fields[name] = name in ("no_header", "allow_repeats") or words.pop(0)
    return Columns(**fields)


def printed_options(path, options=""):
    with pytest.raises(InputError) as refusal:
        read_answers(path, parsed(options))
    return [line.strip() for line in str(refusal.value).splitlines() if line.startswith("  --")]


def read(path, options=""):
    rows = read_answers(path, parsed(options)).answers["task", "worker", "label"].rows()
    return Counter((task, worker, str(label)) for task, worker, label in rows)


BEYOND_DOUBT = {
    "lists of votes": ([{"id": t, "labels": VOTES[t]} for t in TASKS], ANONYMOUS),
    "Python lists": ([["id", "annotators", "labels"], *([t, WORKERS, VOTES[t]] for t in TASKS)], LONG),
    "keyed by task": ({t: {"raters": "|".join(WORKERS), "votes": "|".join(VOTES[t])} for t in TASKS}, LONG),
    "keyed by task and worker": ({t: dict(zip(WORKERS, VOTES[t], strict=True)) for t in TASKS}, LONG),
    "lists of objects": ({"v": 1, "data": [{"id": t, "done": answers_of(t)} for t in TASKS]}, LONG),
    "keyed by column": (dict(zip(["task", "worker", "label"], zip(*LONG, strict=True), strict=True)), LONG),
    "potato": (
        [["user", "instance_id", "text", *(f"tree:::{label}" for label in LABELS)]]
        + [[w, t, f"about {t}", *ticks(label, "true", "")] for t, w, label in LONG],
        LONG,
    ),
    "numbered texts beside raters": (
        [["id", "response1", "response2", *RATERS], *([t, f"{t} a", f"{t} b", *VOTES[t]] for t in TASKS)],
        NUMBERED,
    ),
    "a text called user": ([["id", "user", *RATERS], *([t, f"I saw {t}", *VOTES[t]] for t in TASKS)], NUMBERED),
    "workers beside scores": (
        [["id", *(f"{kind}{n}" for kind in ("score", "rater") for n in range(4))]]
        + [[t, *VOTES[t], *WORKERS] for t in TASKS],
        LONG,
    ),
    "named raters and their resolved label": (
        [["id", *WORKERS, "resolved"], *([t, *VOTES[t], TRUTH[t]] for t in TASKS)],
        LONG,
    ),
    "raters named in any style": (
        [["id", "tree_Ida", "tree_max", "tree_noa", "tree_raj"], *([t, *VOTES[t]] for t in TASKS)],
        [(t, "tree_" + w.replace("ida", "Ida"), label) for t, w, label in LONG],
    ),
    "raters whose names hold a word for a summary": (
        [
            ["id", "Maja", "Goldberg", "Ida", "Max", "maj_vote", "GoldNote"],
            *([t, *VOTES[t], TRUTH[t], "oak"] for t in TASKS),
        ],
        [(t, ["Maja", "Goldberg", "Ida", "Max"][WORKERS.index(w)], label) for t, w, label in LONG],
    ),
    "full-width letters": (
        [["task", "worker", "label"], [full_width(cell) for cell in LONG[0]], *map(list, LONG[1:])],
        LONG,
    ),
    "drafts": (
        [["task", "worker", "label", "status"], *([*row, "submitted"] for row in LONG)]
        + [["leaf0", "zed", "oak", status] for status in ("Draft", "discarded")],
        LONG,
    ),
}


@pytest.mark.parametrize(("content", "expected"), BEYOND_DOUBT.values(), ids=BEYOND_DOUBT)
def test_a_shape_that_is_beyond_doubt_needs_no_options(save, content, expected):
    assert read(save(content)) == Counter(expected)


IN_DOUBT = {
    "counts": ([["image", *LABELS], *([t, *counts(t)] for t in TASKS)], "--counts oak,elm,ash", ANONYMOUS),
    "counts beside their sum": (
        [["id", "n_all", *(f"n_{label}" for label in LABELS)], *([t, 4, *counts(t)] for t in TASKS)],
        "--counts n_oak,n_elm,n_ash",
        [(task, None, f"n_{label}") for task, _, label in LONG],
    ),
    "counts of yes and no": (
        [["id", "yes", "no"], *([t, counts(t)[0], 4 - counts(t)[0]] for t in TASKS)],
        "--counts yes,no",
        [(task, None, "yes" if label == "oak" else "no") for task, _, label in LONG],
    ),
    "counts under familiar names": (
        [["id", "question", "answer", "comment"], *([t, *counts(t)] for t in TASKS)],
        "--counts question,answer,comment",
        [(task, None, ["question", "answer", "comment"][LABELS.index(label)]) for task, _, label in LONG],
    ),
    "a count in each row": (
        [["item", "label", "votes"], *([t, label, VOTES[t].count(label)] for t in TASKS for label in LABELS)],
        "--task item --label label --counts votes",
        ANONYMOUS,
    ),
    "the workers of each label": (
        [{"id": t, "by": {k: [w for u, w, s in LONG if (u, s) == (t, k)] for k in LABELS}} for t in TASKS],
        "--worker by --label by.key --votes by",
        LONG,
    ),
    "votes between hashes": (
        [["id", "votes"], *([t, "#".join(VOTES[t]).replace("elm", "elm, maybe")] for t in TASKS)],
        "--votes votes",
        [(task, None, label.replace("elm", "elm, maybe")) for task, _, label in LONG],
    ),
    "counts beside an older list of votes": (
        [{"id": t, "label_counter": Counter(VOTES[t]), "old_labels": [TRUTH[t]] * 3} for t in TASKS],
        "--counts 'label_counter.*'",
        ANONYMOUS,
    ),
    "named raters beside their majority": (
        [["id", *WORKERS, "tree"], *([t, *VOTES[t], max(VOTES[t], key=VOTES[t].count)] for t in TASKS)],
        "--worker ida,max,noa,raj",
        LONG,
    ),
    "raters who are all called label": (
        [["id", *["label"] * 4], *([t, *VOTES[t]] for t in TASKS)],
        "--worker 'label*'",
        [(t, "label" + f" (column {WORKERS.index(w) + 2})" * (w != "ida"), label) for t, w, label in LONG],
    ),
    "a document under two topics": (
        [["topic_id", "doc_id", "worker", "label", "gold"]]
        + [[n // 4 % 2, n // 8, f"{w}{n // 4 % 2}", label, TRUTH[t]] for n, (t, w, label) in enumerate(LONG)],
        "--task doc_id,topic_id",
        [(f"{n // 8} | {n // 4 % 2}", f"{w}{n // 4 % 2}", label) for n, (_, w, label) in enumerate(LONG)],
    ),
    "a HIT for each answer": (
        [["HITId", "WorkerId", "Input.url", "Answer.tree"], *([t + w, w, t, label] for t, w, label in LONG)],
        "--task Input.url",
        LONG,
    ),
    "numbered radio buttons in a HIT": (
        hits(
            [f"Answer.{k}_{n}.on" for n in range(3) for k in LABELS],
            lambda _, said: [tick for label in said for tick in ticks(label, "true", "false")],
        ),
        "--task-columns 'choice_*'",
        in_threes(lambda at: f"choice_{at % 3}"),
    ),
    "a list of answers in a HIT": (
        hits(["Answer.trees"], lambda _, said: ["|".join(said)]),
        "--task-columns trees",
        in_threes(lambda at: at % 3),
    ),
    "a list of objects in a HIT": (
        hits(
            ["Answer.trees"],
            lambda ids, said: [json.dumps([{"id": t, "label": s} for t, s in zip(ids, said, strict=True)])],
        ),
        "--task-columns trees",
        in_threes(TASKS.__getitem__),
    ),
    "Label Studio's perItem as CSV": (
        [
            ["id", "annotator", "tree", "annotation_id"],
            *([*row, 1] for row in hits([], lambda _, said: [json.dumps(said)])[1:]),
        ],
        "--task-columns tree",
        in_threes(lambda at: at % 3),
    ),
    "a survey with other numbered questions": (
        [["ResponseId", "Q0", *(f"Q{n + 1}" for n in range(30))], *([w, f"I am {w}", *BY_WORKER[w]] for w in WORKERS)],
        "--task-columns Q1..Q30",
        [(f"Q{TASKS.index(t) + 1}", w, label) for t, w, label in LONG],
    ),
    "nested counts": ([{"id": t, "tally": Counter(VOTES[t])} for t in TASKS], "--counts 'tally.*'", ANONYMOUS),
    "survey": ([["Record ID", *TASKS], *([w, *BY_WORKER[w]] for w in WORKERS)], "--task-columns 'leaf*'", LONG),
    "Qualtrics": (
        [
            ["Status", "ResponseId", *TASKS],
            ["Response Type", "Response ID", *(f"What is {t}?" for t in TASKS)],
            [json.dumps({"ImportId": name}) for name in ("status", "_recordId", *TASKS)],
            ["Survey Preview", "me", *BY_WORKER["ida"]],
            *(["IP Address", w, *BY_WORKER[w]] for w in WORKERS),
        ],
        "--task-columns 'leaf*'",
        LONG,
    ),
    "older Qualtrics": (
        [["V1", *TASKS], ["ResponseID", *(f"Is {t} old?" for t in TASKS)], *([w, *BY_WORKER[w]] for w in WORKERS)],
        "--task-columns 'leaf*'",
        LONG,
    ),
    "REDCap boxes": (
        [["record_id", *(f"{t}___{label}" for t in TASKS for label in LABELS)]]
        + [[w, *(tick for label in BY_WORKER[w] for tick in ticks(label))] for w in WORKERS],
        "--task-columns 'leaf*'",
        LONG,
    ),
    "a column for each option": (
        [["id", "rater", *LABELS], *([t, w, *ticks(label)] for t, w, label in LONG)],
        "--choices oak,elm,ash",
        LONG,
    ),
    "no header": ([[w, t, label] for t, w, label in LONG], "--task 2 --worker 1 --label 3 --no-header", LONG),
    "no header, wide": (
        [[t, *VOTES[t]] for t in TASKS],
        "--worker 2,3,4,5 --no-header",
        [(task, str(WORKERS.index(worker) + 2), label) for task, worker, label in LONG],
    ),
    "separated votes beside twin columns": (
        [["id", "site", "site", "seen"], *([t, len(t), len(t), "; ".join(VOTES[t])] for t in TASKS)],
        "--votes seen",
        ANONYMOUS,
    ),
    "numpy lists": (
        [["id", "seen"], *([t, str(VOTES[t]).replace(",", "")] for t in TASKS)],
        "--votes seen",
        ANONYMOUS,
    ),
    "pairs": (
        {t: list(zip(WORKERS, VOTES[t], strict=True)) for t in TASKS},
        "--worker value.0 --label value.1 --votes value",
        LONG,
    ),
    "a list for each worker": (
        [{"worker": w, "done": [{"item": t, "label": s} for t, who, s in LONG if who == w]} for w in WORKERS],
        "--votes done",
        LONG,
    ),
    "nested fields": (
        [{"in": {"id": t}, "meta": {"user": w}, "out": {"label": label}} for t, w, label in LONG],
        "--task in.id --worker meta.user --label out.label",
        LONG,
    ),
    "a task of two columns": (
        [["doc_id", "line", "worker", "label"], *([t[:5], t[5:] or "-", w, label] for t, w, label in LONG)],
        "--task doc_id,line",
        [(f"{t[:5]} | {t[5:] or '-'}", w, label) for t, w, label in LONG],
    ),
    "an id for each answer": (
        [["id", "image", "worker", "label"], *([number, *row] for number, row in enumerate(LONG))],
        "--task image --worker worker --label label",
        LONG,
    ),
    "an input called category": (
        [["task", "worker", "category", "said"], *([t, w, len(t), label] for t, w, label in LONG)],
        "--task task --worker worker --label said",
        LONG,
    ),
    "an author called user": (
        [["task", "user_id", "coder", "label"], *([t, f"by {t}", w, label] for t, w, label in LONG)],
        "--worker coder",
        LONG,
    ),
    "NA": ([["task", "worker", "label"], *map(list, LONG), ["leaf0", "zed", "NA"]], "--missing NA", LONG),
    "-1": ([["id", *RATERS], *([t, *VOTES[t]] for t in TASKS), ["x", -1, -1, -1, -1]], "--missing -1", NUMBERED),
}


@pytest.mark.parametrize(("content", "options", "expected"), IN_DOUBT.values(), ids=IN_DOUBT)
def test_any_other_shape_is_refused_with_options_that_read_it(save, content, options, expected):
    path = save(content)
    ways = printed_options(path)
    assert options in ways
    assert read(path, options) == Counter(expected)
    assert all(read(path, way) for way in ways)


def test_a_range_of_columns_can_start_at_a_whole_sentence(save):
    path = save([["worker", "Oak, I say.", "Elm.", "Ash..."], ["ida", "yes", "no", "yes"]])
    answers = read(path, """--task-columns '"Oak, I say...Elm."'""")
    assert answers == Counter([("Oak, I say.", "ida", "yes"), ("Elm.", "ida", "no")])


def test_a_rejected_assignment_is_left_out_of_lists_of_votes(save):
    rows = [[1, "Approved", "oak|elm"], [1, "Rejected", "ash|ash"]]
    path = save([["HITId", "AssignmentStatus", "Answer.trees"], *rows])
    assert read_answers(path, Columns(task="HITId", votes="Answer.trees")).labels == ["elm", "oak"]


def test_an_accent_is_the_same_however_it_is_stored(save):
    path = save(
        [["task", "worker", "label"], ["a", "zo\u00eb", "oak"], ["b", "zoe\u0308", "elm"], ["b", "e\u0301", "elm"]]
    )
    assert read_answers(path).answers["worker"].to_list() == ["zo\u00eb", "zo\u00eb", "e\u0301"]


def test_a_list_that_skips_an_unknown_item_is_refused(save):
    path = save([["HITId", "WorkerId", "Answer.trees"], [1, "ida", "oak|oak|elm"], [1, "max", "oak|elm"]])
    with pytest.raises(InputError, match="row 3 has fewer answers"):
        read(path, "--task-columns trees")


def test_columns_that_share_labels_need_not_be_workers(save):
    assert printed_options(save([["id", "actual", "predicted"], *([t, TRUTH[t], VOTES[t][0]] for t in TASKS)]))
    tags = ([t, *random.Random(t).sample("abcdefghij", 2)] for t in TASKS)
    assert printed_options(save([["id", "label1", "label2"], *tags]))


@pytest.mark.parametrize("texts", [('"Hush, she said', 'six foot 2"'), ('"Hush" she said', "plain")])
def test_a_quote_in_unquoted_tsv_is_text(tmp_path, texts):
    path = tmp_path / "file"
    path.write_text(f"id\ttext\trater1\trater2\na\t{texts[0]}\toak\telm\nb\t{texts[1]}\tash\tash\n")
    assert read_answers(path).answers["task", "label"].rows() == [
        ("a", "oak"),
        ("a", "elm"),
        ("b", "ash"),
        ("b", "ash"),
    ]


def test_quoted_tsv_can_have_line_ends_in_a_cell(tmp_path):
    path = tmp_path / "file"
    path.write_text('id\trater1\trater2\ttext\na\t"oak"\telm\t"two\nlines"\n')
    assert read_answers(path).answers["task", "label"].rows() == [("a", "oak"), ("a", "elm")]


def test_naming_a_list_of_votes_as_the_label_does_not_join_them(save):
    path = save([["id", "seen"], *([t, ", ".join(VOTES[t])] for t in TASKS)])
    assert printed_options(path, "--label seen") == ["--votes seen", "--choices seen"]


def test_a_label_of_several_words_is_no_list(save):
    path = save([["task", "worker", "label"], *([t, "ida", f"very very {TRUTH[t]}"] for t in TASKS)])
    assert read_answers(path).labels == ["very very ash", "very very elm", "very very oak"]


def test_a_workers_list_of_choices_is_one_label(save):
    path = save([{"id": t, "rater": w, "label": ["oak", label] if label != "oak" else []} for t, w, label in LONG])
    assert read_answers(path).labels == ["ash + oak", "elm + oak"]
    assert read_answers(path, Columns(choices="label")).labels == ["(none)", "ash + oak", "elm + oak"]


def test_tags_for_tokens_and_flags_for_questions_are_not_taken_for_votes(save):
    assert printed_options(save([{"id": t, "tokens": list("abcd"), "labels": VOTES[t]} for t in TASKS]))
    assert printed_options(save([["id", *WORKERS], *([t, *(int(v == "oak") for v in VOTES[t])] for t in TASKS)]))


def test_minus_one_is_a_label_in_a_long_table_and_na_can_be_one(save):
    path = save([["task", "worker", "label"], ["t", "a", -1], ["t", "b", "NA"]])
    assert read_answers(path, Columns(missing="")).labels == ["-1", "NA"]
    assert printed_options(path) == ["--missing NA", "--missing ''"]


def test_options_can_be_pasted_whatever_the_header_holds(save):
    path = save([["task", "worker", "it's\na, b", "\x1b[2Jc"], *([*row, row[2][0]] for row in LONG)])
    ways = printed_options(path)
    assert all(way.isprintable() for way in ways)
    assert [set(read_answers(path, parsed(way)).labels) for way in ways] == [set(LABELS), {"o", "e", "a"}]


def test_many_repeats_are_left_out_only_when_asked(save):
    path = save([["task", "worker", "label"], *([t, w, "fir"] for t, w, _ in LONG[:40]), *map(list, LONG)])
    assert printed_options(path) == ["--allow-repeats"]
    assert read(path, "--allow-repeats") == Counter(LONG)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ([["id", "a", "b"], ["t", 1, 0.5]], "--counts a,b", "row 2 has '0.5', which is no whole number"),
        ([["id", "a", "b"], ["t", 1, 10**12]], "--counts a,b", "the limit is 25,000,000"),
        ([["id", "a", "b"], ["t", "x,y", "p"]], "--votes a --worker b", "row 2 has lists of different lengths"),
        ([["id", "a"], ["t", "['x', 'y']"], ["u", "['x', 'y"]], "--votes a", "row 3 has a broken list"),
        ([["id", "user", "text"], ["t", "a", "Hello"], ["t", "b", "Hello"]], "", "unclear where"),
        ([["id", "a", "b"], ["t", 1, 2]], "--counts a --votes b", "only one of"),
        ([["t", "a", "x"], ["t", "b", "y"]], "--task 1 --worker 2 --label 3", "by number with --no-header"),
    ],
)
def test_options_that_do_not_fit_the_file_are_refused(save, content, options, message):
    with pytest.raises(InputError, match=message):
        read(save(content), options)


def test_gold_can_be_named_in_a_file_without_a_header(save):
    path = save([[w, t, label, TRUTH[t]] for t, w, label in LONG])
    options = "--task 2 --worker 1 --label 3 --gold-column 4 --no-header"
    assert options in printed_options(path)
    assert dict(read_answers(path, parsed(options)).truth.rows()) == TRUTH


def test_truth_without_a_header_keeps_its_first_row(save):
    path = save([[task, label] for task, label in TRUTH.items()])
    with pytest.raises(InputError, match="--truth-columns 1,2"):
        read_truth(path)
    assert dict(read_truth(path, Columns(truth_columns="1,2")).rows()) == TRUTH


def test_truth_can_be_keyed_by_task_or_by_the_columns_of_the_answers(save):
    assert dict(read_truth(save(TRUTH)).rows()) == TRUTH
    path = save([["doc", "line", "gold"], ["d", 1, "oak"]])
    assert read_truth(path, Columns(task="doc,line")).rows() == [("d | 1", "oak")]
