"""The manual's commands and examples run, and its links and tables match the product."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stream_app import Policy
from stream_app.settings import Settings
from tests.servers.real import Serve, environment

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.stem)
def test_the_examples_run(page, real_settings, tmp_path):
    variables = os.environ | environment(real_settings)
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
    printed = ""
    with Serve(real_settings, tmp_path / "serve.log"):
        for command in (["bash", "-euc", blocks(page, "sh")], [sys.executable, "-c", blocks(page, "python")]):
            run = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
            assert run.returncode == 0, run.stderr
            printed += run.stdout + run.stderr
    for shown in re.findall(r"^```text\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL):
        assert shown in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_field_of_a_policy_and_every_setting_is_described():
    policies, operations = ((ROOT / "docs" / name).read_text() for name in ("policies.md", "production.md"))
    assert [name for name in Policy.model_fields if f"`{name}`" not in policies] == []
    assert [name for name in Settings.model_fields if f"`MINANSWERS_{name.upper()}`" not in operations] == []
