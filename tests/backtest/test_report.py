import re
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from stream_app.backtest import backtest
from stream_app.policy import read_policy
from stream_app.simulation.crowd import Crowd
from tests.crowds import frames, votes
from tests.servers.process import require

MARKUP = "<img src=x onerror=document.title='ran'>{{7*7}}"
QUIET = "--disable-gpu --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def result():
    answers, truth = frames(Crowd(workers=10), tasks=400, offers=5)
    label = pl.format("{}{}", "label", pl.lit(MARKUP)).alias("label")
    answers = answers.with_columns(label, worker=pl.format("{}<script>", "worker"))
    return backtest(answers, truth.with_columns(label), sweep=True, shuffles=1, price=0.05)


@pytest.fixture(scope="module")
def phone(result, tmp_path_factory):
    require("chromium")
    result.write_report(path := tmp_path_factory.mktemp("report") / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        page, requests = browser.new_page(viewport={"width": 390, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert requests == [path.as_uri()]


def test_a_phones_first_screen_has_both_costs_how_sure_they_are_and_the_next_step(result, phone):
    text = phone.locator("header").inner_text()
    assert re.search(
        rf"You pay now\s+100.00.*You would pay\s+{400 * result.forecast.cost.value:.2f}.*How sure.*Next", text, re.S
    )
    box = phone.locator("header").bounding_box()
    assert box["y"] + box["height"] <= 700
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


def test_nothing_is_folded_away_or_too_small_to_read(phone):
    assert (phone.locator("svg").count(), phone.locator("details").count()) == (5, 0)
    assert (
        min(phone.locator("svg text").evaluate_all("all => all.map(text => text.getBoundingClientRect().height)")) > 9
    )
    assert not re.search(r"`|<code>|\b1 tasks|10[1-9](\.\d)?%", phone.locator("body").text_content())


def test_the_users_text_stays_text(phone):
    assert phone.get_by_role("cell", name=f"0{MARKUP}").is_visible()
    assert phone.locator("img, script").count() == 0


def test_the_link_saves_the_recommended_policy(result, phone):
    with phone.expect_download() as saving:
        phone.get_by_role("link", name="Save this policy").first.click()
    assert read_policy(saving.value.path()) == result.recommended


def test_without_truth_or_workers_the_page_claims_no_accuracy(tmp_path):
    backtest(votes(t1="aab", t2="bbb").with_columns(worker=None)).write_report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert html.count("accuracy unknown") == 2
    assert "% right" not in html


def test_ten_truths_give_a_range_and_nowhere_one_figure(tmp_path):
    answers = votes(**{f"t{task}": "aab" for task in range(200)})
    result = backtest(
        answers, pl.DataFrame({"task": [f"t{n}" for n in range(10)], "label": list("aaaaaaaaab")}), sweep=True
    )
    result.write_report(tmp_path / "report.html")
    for text in (str(result), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "60% to 98%" in text  # Wilson's interval for 9 of 10
        assert not re.search(r"90\.0%|accuracy unknown", text)
