import polars as pl
import pytest
from scipy import stats

from stream_app import InputError
from stream_app.formats import Columns
from stream_app.planner import Job, plan
from stream_app.planner.pilot import read_pilot
from stream_app.simulation import Crowd, simulate
from stream_app.simulation.files import answers_frame, truth_frame
from tests.crowds import frames


def pilot(crowd, tasks, offers=5, seed=0):
    run = simulate(crowd, tasks, offers, gold=0, seed=seed)
    return answers_frame(run).drop("gold"), truth_frame(run)


def small_pilot():
    rows = [("t1", "ann", "spam", "a"), ("t1", "bob", "ham", "a"), ("t2", "ann", "ham", "b"), ("t2", "bob", "ham", "b")]
    rows += [("t3", "ann", "spam", "b"), ("t4", "ann", "ham", "b")]
    answers = pl.DataFrame(rows, ["task", "worker", "label", "task_type"], orient="row")
    return answers, pl.DataFrame({"task": ["t1", "t2", "t3"], "label": [" Spam", "ham", "ham"]})


def test_answers_are_counted_by_worker_type_and_class():
    evidence = read_pilot(*small_pilot())
    assert (evidence.source, evidence.total[:2], evidence.labels) == ("gold", (3, 5), ["ham", "spam"])
    assert (evidence.workers, evidence.worker_tallies.tolist()) == (["ann", "bob"], [[2, 3], [1, 2]])
    assert {name: tally[:2] for name, tally in evidence.task_types.items()} == {"a": (1, 2), "b": (2, 3)}
    assert evidence.confusion.tolist() == [[2, 1], [1, 1]]
    assert "Only 3 tasks" in evidence.notes[0]


def test_a_rare_class_takes_its_skill_and_prevalence_from_the_pilot():
    rare = plan(Job(positive="SPAM", recall=0.1), read_pilot(*small_pilot())).rare_class
    skill, false_alarms = stats.beta.ppf(0.05, 2, 2), stats.beta.ppf(0.95, 2, 3)
    assert [rare.prevalence, rare.skill] == pytest.approx([0.4, skill])
    assert rare.rule.precision == pytest.approx(0.4 * skill / (0.4 * skill + 0.6 * false_alarms))


def test_the_files_own_gold_is_truth():
    run = simulate(Crowd(), 100, 3, gold=0.3)
    assert read_pilot(answers_frame(run)).total[:2] == (
        (run.labels == run.truth[:, None])[run.gold].sum(),
        3 * run.gold.sum(),
    )


def test_small_pilots_seldom_overstate_the_skill_or_invent_a_bias():
    plans = [plan(Job(), read_pilot(*pilot(Crowd(0.75, spread=0), 40, seed=seed))) for seed in range(60)]
    assert sum(result.skill > 0.75 for result in plans) <= 7
    assert sum(result.bias > 0 for result in plans) <= 3


def test_group_bias_is_recovered_and_planned_for():
    result = plan(Job(), read_pilot(*pilot(Crowd(0.9, spread=0, bias=0.2), 4000)))
    assert [result.bias, result.effective_skill] == pytest.approx([0.2, 0.9], abs=0.03)
    assert any("err together" in note for note in result.notes)


@pytest.mark.parametrize("classes", [2, 4])
def test_dawid_skene_finds_each_workers_skill_without_truth(classes):
    skills = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
    evidence = read_pilot(pilot(Crowd(skills, classes=classes), 3000)[0])
    found = dict(zip(evidence.workers, evidence.worker_skills(), strict=True))
    assert [found[f"w{code}"] for code in range(6)] == pytest.approx(skills, abs=0.03)
    assert evidence.source == "consensus"
    assert "independently" in plan(Job(), evidence).notes[1]


def test_labels_that_the_pilot_missed_count_as_classes():
    evidence = read_pilot(*small_pilot())
    assert plan(Job(labels=["ham", "spam", "eggs"]), evidence).classes == 3
    with pytest.raises(InputError, match=r"labels: .*'spam'"):
        plan(Job(labels=["ham", "eggs"]), evidence)


@pytest.mark.parametrize(
    ("truth", "cause"),
    [({"task": ["other"], "label": ["ham"]}, "task ids"), ({"task": ["t1"], "label": ["1"]}, "not the answers'")],
)
def test_truth_that_does_not_fit_is_refused(truth, cause):
    with pytest.raises(InputError, match=cause):
        read_pilot(small_pilot()[0], pl.DataFrame(truth))


def test_single_answers_without_truth_are_refused():
    with pytest.raises(InputError, match="several answers"):
        read_pilot(pilot(Crowd(), 50, offers=1)[0])


def test_a_misspelt_truth_is_pointed_out():
    answers = pl.DataFrame({"task": [1, 2, 3], "worker": "w", "label": ["cat", "dog", "dog"]})
    evidence = read_pilot(answers, pl.DataFrame({"task": [1, 2, 3], "label": ["cat", "dog", "dgo"]}))
    assert "No worker ever gave 'dgo'" in evidence.notes[0]


def test_the_plan_levels_off_where_a_fifth_of_the_tasks_are_mostly_answered_wrongly():
    answers, truth = pilot(Crowd(0.85, spread=0, classes=3), 1000, offers=9)
    misleading = pl.int_range(pl.len()) % 5 == 0
    other = pl.col("label").replace({"c0": "c1", "c1": "c2", "c2": "c0"})
    result = plan(
        Job(target=0.9),
        read_pilot(answers, truth.with_columns(label=pl.when(misleading).then(other).otherwise("label"))),
    )
    assert (result.n_min, result.unreachable.cause) == (None, "plateau")
    assert result.unreachable.ceiling.accuracy == pytest.approx(0.8, abs=0.02)
    assert result.unreachable.ceiling.n <= 9


def test_independent_workers_have_no_plateau_and_a_far_n_min_is_pointed_out():
    evidence = read_pilot(*pilot(Crowd(0.65, spread=0), 2000))
    assert evidence.plateau is None
    assert "too few to show whether accuracy levels off" in plan(Job(), evidence).notes[-1]


def test_the_truth_of_disputed_tasks_alone_does_not_lower_the_skill():
    answers, truth = frames(Crowd(0.8, spread=0), tasks=2000, offers=3)
    disputed = answers.filter(pl.col("label").n_unique().over("task") > 1)["task"].unique().implode()
    reviewed = truth.filter(pl.col("task").is_in(disputed) | (pl.col("task") < 500))
    assert plan(Job(), read_pilot(answers, reviewed)).skill == pytest.approx(0.78, abs=0.03)  # they have 60%


@pytest.mark.parametrize("options", [{"multiple": True}, {"ordered": "1..5", "tolerance": "1"}])
def test_a_rubrics_pilot_is_refused(options):
    answers = pl.DataFrame({"task": 1, "worker": ["a", "b"], "label": ["1", "2"]})
    with pytest.raises(InputError, match="backtest"):
        read_pilot(answers, columns=Columns(**options))


def test_a_pilots_swapped_answers_are_turned_back():
    answers = pl.DataFrame({"task": 1, "worker": ["a", "b"], "label": ["A", "B"], "swapped": [False, True]})
    evidence = read_pilot(answers, pl.DataFrame({"task": [1], "label": ["A"]}), Columns(ordered="A,tie,B"))
    assert evidence.worker_tallies.tolist() == [[1, 1], [1, 1]]
