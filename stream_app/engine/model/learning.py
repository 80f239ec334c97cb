"""What a task teaches about its workers and the pool. With the sign turned, it is taken back exactly."""

from stream_app.engine.compiled import kernel
from stream_app.engine.model.calibration import score
from stream_app.engine.model.fading import still_holds
from stream_app.engine.model.posterior import weigh_answers
from stream_app.engine.model.predictions import score_models
from stream_app.engine.model.scale import lean_shown
from stream_app.engine.state.layout import (
    ANONYMOUS,
    ANSWER,
    CONFUSION_BINS,
    HABIT_BINS,
    MORE_NEEDED,
    NO_LABEL,
    ONE,
    PER_BYTE,
    UNTYPED,
    ClassCounts,
    Counts,
    Lesson,
    PoolLabel,
    State,
    Task,
)

# What consensus weighs beside gold. More for the pool or the labels' shares lets a biased crowd confirm itself.
WORKER_CONSENSUS = 0.7
CONSENSUS_BESIDE_EXPERTS = 0.13  # in its place where experts decide, and truths are many
POOL_CONSENSUS = 0.2
SHARE_CONSENSUS = 0.08


@kernel
def teach(state: State, task: Task, sign: int) -> None:
    """Gold teaches its truth. Two or more opinions teach their two likeliest labels by their chances.

    Open tasks teach too: those whose workers agree stop first, and would flatter the crowd.
    """
    checked = task.reason != MORE_NEEDED and task.truth != NO_LABEL and task.label != NO_LABEL
    # Stray replies to a question that was rightly left out are no label that turned out wrong.
    checked &= task.truth >= state.rules[0].first_label or task.proposed != NO_LABEL
    if sign > 0:
        if checked:
            _check(state, task, sign)
        task.taught_at = state.pool[0].changes
        if not state.rules[0].is_whole:
            _plan(state, task)
    for place in range(len(task.lessons)):
        if task.lessons[place].workers:
            _teach_lesson(state, task, task.lessons[place], sign)
    if checked and sign < 0:
        _check(state, task, sign)


@kernel
def _check(state: State, task: Task, sign: int) -> None:
    """While the counts lack the task's own lessons."""
    score(state, task, sign)
    if task.predictions and not state.rules[0].is_whole:
        weigh_answers(state, task)
        score_models(state, task, sign)


@kernel
def _plan(state: State, task: Task) -> None:
    first, second = task.lessons[0], task.lessons[1]
    agreed = task.answers + (task.predictions > 0) > 1 and task.truth == NO_LABEL
    _weigh_consensus(state, first, task.likeliest, agreed * task.likeliest_chance)
    _weigh_consensus(state, second, task.runner_up, agreed * task.runner_up_chance)
    if task.truth >= state.rules[0].first_label:
        first.label, first.workers, first.pool = task.truth, ONE, ONE
        first.share = ONE if task.answers else 0  # gold that waits for answers may be any mix of labels


@kernel
def _weigh_consensus(state: State, lesson: Lesson, label: int, chance: int) -> None:
    weight = ONE * chance / PER_BYTE
    lesson.label = label
    lesson.workers = round(weight * (CONSENSUS_BESIDE_EXPERTS if state.rules[0].expert_price else WORKER_CONSENSUS))
    lesson.pool, lesson.share = round(weight * POOL_CONSENSUS), round(weight * SHARE_CONSENSUS)


@kernel
def _teach_lesson(state: State, task: Task, lesson: Lesson, sign: int) -> None:
    state.pool[0].taught += sign * lesson.share
    state.pool_labels[lesson.label].taught += sign * lesson.share
    row = task.first
    while row:
        entry = state.entries[row]
        if entry.kind == ANSWER:
            teach_answer(state, task, entry.worker, entry.label, lesson, sign)
        row = entry.next


@kernel
def teach_answer(state: State, task: Task, worker: int, answer: int, lesson: Lesson, sign: int) -> None:
    truth = lesson.label
    right, gold = answer == truth, task.truth != NO_LABEL
    amount = sign * lesson.pool * (sign > 0 or still_holds(state.pool[0], task))
    _count(state.pool[0], amount, right)
    _count_class(state.pool_labels[truth], amount, right, gold)
    if task.type != UNTYPED:
        _count(state.task_types[task.type], amount, right)
    if not right:  # labels that look alike are confused both ways
        _confuse(state.pool_labels[truth], answer, amount)
        _confuse(state.pool_labels[answer], truth, amount)
    if worker != ANONYMOUS and (sign > 0 or still_holds(state.workers[worker], task)):
        amount = sign * lesson.workers
        _count(state.workers[worker], amount, right)
        _count_class(state.worker_labels[worker, truth], amount, right, gold)
        if not right:
            state.worker_labels[worker, answer].misused += amount
            state.worker_labels[worker, truth].confused_with[answer % HABIT_BINS] += amount
            if state.rules[0].ordered:
                state.workers[worker].lean += sign * round(lesson.workers * lean_shown(state, truth, answer))


@kernel
def _count(counts: Counts, amount: int, right: bool) -> None:
    counts.seen += amount
    counts.right += amount * right


@kernel
def _count_class(counts: ClassCounts, amount: int, right: bool, gold: bool) -> None:
    _count(counts, amount, right)
    counts.gold_seen += amount * gold
    counts.gold_right += amount * (gold and right)


@kernel
def _confuse(counts: PoolLabel, other: int, amount: int) -> None:
    counts.confusions += amount
    counts.confused_with[other % CONFUSION_BINS] += amount
