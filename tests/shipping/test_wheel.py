"""The wheel, in a fresh environment outside the checkout, used as a newcomer and as the container would."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest

from tests.servers.process import Process, free_port
from tests.servers.real import environment
from tests.shipping.test_manifests import ROOT, compose

pytestmark = pytest.mark.shipping

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
# Root runs the service as the image's user, who may not read the link to the interpreter.
PYTHON = Path(sys.executable).resolve()


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        subprocess.run([PYTHON, "-m", "venv", folder], check=True)
        pip = [folder / "bin/pip", "--quiet"]
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
        subprocess.run([*pip, "install", "--constraint", ROOT / "constraints.txt", *folder.glob("*.whl")], check=True)
        yield folder


def shell(folder, command, **variables):
    variables["PATH"] = f"{folder / 'bin'}:/usr/bin:/bin"
    return subprocess.check_output(command, shell=True, cwd=folder, env=variables, text=True)


def test_the_demo_and_a_report_run(folder):
    assert json.loads(shell(folder, "minanswers demo --json"))["accuracy"] > 0.9
    shell(folder, "minanswers simulate --tasks 200 --out a.csv && minanswers backtest a.csv --report report.html")
    assert "<svg" in (folder / "report.html").read_text()
    assert len(list(folder.glob("lib/*/site-packages/stream_app/py.typed"))) == 1


def test_it_shares_an_environment_with_the_other_package_named_agents(folder):
    assert list(folder.glob("lib/*/site-packages/agents*")) == []
    subprocess.run([folder / "bin/pip", "--quiet", "install", "openai-agents"], check=True)
    shell(folder, "python -c 'from agents import Agent; from stream_app.agents.demo import Service'")


def test_the_containers_command_serves_as_a_user_who_can_write_nothing(folder, real_settings, tmp_path):
    port, token = free_port(), folder / "token"
    token.mkdir()
    token.chmod(0o777)
    variables = dict(pair.split("=") for line in instruction("ENV") for pair in line.split())
    variables |= environment(real_settings) | {"MINANSWERS_HTTP_PORT": str(port), "NUMBA_CACHE_DIR": f"{folder}/engine"}
    variables["MINANSWERS_HTTP_HOST"] = "127.0.0.1"  # a test stays on loopback
    (compiling,) = (line for line in instruction("RUN") if "warm_up" in line)
    shell(folder, f"{compiling} && chmod -R a-w engine", **variables)

    script = compose()["service"]["command"][2].replace("$$", "$").replace("/token", str(token))
    (user,) = instruction("USER")
    become = ["setpriv", "--reuid", user, "--regid", user, "--clear-groups"] if os.geteuid() == 0 else []
    assignments = [f"{name}={value}" for name, value in variables.items()]
    command = [*become, "env", "-i", "-C", "/", f"PATH={folder}/bin:/usr/bin:/bin", *assignments, "sh", "-c", script]
    with Process(command, tmp_path / "serve.log", port) as service:

        def ask(path, body=None):
            headers = {"Authorization": f"Bearer {(token / 'value').read_text()}", "Content-Type": "application/json"}
            with urllib.request.urlopen(
                urllib.request.Request(f"http://127.0.0.1:{port}{path}", body, headers)
            ) as reply:
                return reply.read().decode()

        shell(folder, "minanswers demo --live", **variables)
        shell(folder, shlex.join(json.loads(instruction("HEALTHCHECK")[0].partition("CMD ")[2])), **variables)
        assert "demo" in ask("/")
        metrics = ask("/metrics")
        for name in set(re.findall(r"minanswers_\w+", (ROOT / "deploy/prometheus/rules.yml").read_text())):
            assert re.search(rf"^{name}\b", metrics, re.MULTILINE), name
        assert Path(f"/proc/{service.process.pid}").stat().st_uid != 0
        assert service.stop() == 0
    assert "Compiling" not in service.log.read_text()
