"""A real Label Studio, and what its owner and its workers do there. `make test-label-studio` installs it."""

import os
import secrets

import httpx

from tests.servers.process import Process, free_port

PETS = '<Choices name="pet" toName="text"><Choice value="cat"/><Choice value="dog"/></Choices>'
SPAM = '<Choices name="spam" toName="text"><Choice value="no"/><Choice value="yes"/></Choices>'
KIND = '<Choices name="kind" toName="text"><Choice value="ad"/><Choice value="scam"/></Choices>'
TOPICS = (
    '<Choices name="topics" toName="text" choice="multiple"><Choice value="price"/><Choice value="a + b"/></Choices>'
)
STARS = '<Rating name="stars" toName="text" maxRating="3"/>'
BETTER = '<Text name="other" value="$text"/><Pairwise name="better" toName="text,other"/>'


def shown(question, tag="spam", values="yes", when="choice-selected"):
    return f'<View visibleWhen="{when}" whenTagName="{tag}" whenChoiceValue="{values}">{question}</View>'


REVIEW = SPAM, shown(KIND), TOPICS, STARS


def configuration(*questions):
    return f'<View><Text name="text" value="$text"/>{"".join(questions)}</View>'


def choices(**chosen):
    """An annotation's result. A number is a rating, and left or right the side of a Pairwise."""

    def result(question, reply):
        if isinstance(reply, int):
            return {"to_name": "text", "type": "rating", "value": {"rating": reply}}
        if reply in ("left", "right"):
            return {"to_name": question, "type": "pairwise", "value": {"selected": reply}}
        labels = reply if isinstance(reply, list) else [reply]
        return {"to_name": "text", "type": "choices", "value": {"choices": labels}}

    return [{"from_name": question, **result(question, reply)} for question, reply in chosen.items()]


class LabelStudio(Process):
    start_seconds = 400  # its first start migrates the database

    def __init__(self, folder):
        port, self.token, self._password = free_port(), secrets.token_hex(20), secrets.token_hex(10)
        self.url = f"http://127.0.0.1:{port}"
        self.owner = User(self.url, self.token)
        command = [os.environ["LABEL_STUDIO_PROGRAM"], "start", "--no-browser", "--data-dir", folder]
        command += ["--internal-host", "127.0.0.1", "--port", port, "--enable-legacy-api-token"]
        command += ["--username", "owner@example.com", "--password", self._password, "--user-token", self.token]
        quiet = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false"}
        quiet |= {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
        homes = {"XDG_CONFIG_HOME": str(folder), "XDG_DATA_HOME": str(folder), "PYTHONPATH": ""}
        super().__init__(command, folder / "label-studio.log", port, quiet | homes)

    def sign_up(self, name):
        with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as browser:
            csrf = browser.get("/user/signup/").cookies["csrftoken"]
            form = {"email": f"{name}@example.com", "password": self._password, "csrfmiddlewaretoken": csrf}
            browser.post("/user/signup/", data=form)
            return User(self.url, browser.get("/api/current-user/token").raise_for_status().json()["token"])


class User:
    def __init__(self, url, token):
        self._api, self._headers = f"{url}/api/", {"Authorization": f"Token {token}"}

    def _request(self, method, path, **options):
        options |= {"headers": self._headers, "timeout": 60, "trust_env": False, "verify": False}  # no TLS to set up
        return httpx.request(method, self._api + path, **options)

    def call(self, method, path, json=None, **params):
        response = self._request(method, path, json=json, params=params).raise_for_status()
        return response.json() if response.content else None

    def create_project(self, tasks, *questions, **settings):
        """Its number, and those of its tasks."""
        fields = {"title": "Pets", "label_config": configuration(*questions or [PETS]), **settings}
        project = self.call("POST", "projects/", fields)["id"]
        data = [{"text": f"task {number}"} for number in range(tasks)]
        return project, self.call("POST", f"projects/{project}/import", data, return_task_ids=True)["task_ids"]

    def next_task(self, project):
        """As the button Label All Tasks does."""
        response = self._request("POST", "dm/actions/", params={"id": "next_task", "project": project}, json={})
        return None if response.status_code == 404 else response.raise_for_status().json()["id"]

    def predict(self, task, result, **fields):
        return self.call("POST", "predictions/", {"task": task, "result": result, **fields})["id"]

    def annotate(self, task, result, **fields):
        return self.call("POST", f"tasks/{task}/annotations/", {"result": result, **fields})["id"]
