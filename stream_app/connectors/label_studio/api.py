"""One project over Label Studio's HTTP API."""

import copy
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any

import httpx
import msgspec

from stream_app.errors import InputError, ServerError

TOKEN_VARIABLE = "LABEL_STUDIO_API_KEY"  # the name that Label Studio's own tools read
REQUEST_TIMEOUT = 30  # seconds for one request
PAGE = 200  # tasks; about a second of the server's time
SWEEP_SECONDS = 600  # between readings of every task, which find deleted tasks and changes without a new time
MARGIN = timedelta(seconds=5)  # a change becomes visible a little after its time


class Project(msgspec.Struct, frozen=True):
    id: int
    created_at: str
    label_config: str
    skip_queue: str | None
    maximum_annotations: int
    """Changing it overwrites the tasks' overlaps, and leaves their `updated_at` as it was."""


class Task(msgspec.Struct, frozen=True):
    id: int
    overlap: int
    is_labeled: bool
    annotations: list[dict[str, Any]]
    predictions: list[dict[str, Any]] = []
    meta: dict[str, Any] | None = None


class _Content(msgspec.Struct):
    id: int
    data: dict[str, Any]


class _Page[Listed: (Task, _Content)](msgspec.Struct):
    tasks: list[Listed]
    total: int


class _Named(msgspec.Struct):
    """A user or a project."""

    id: int
    email: str = ""
    title: str | None = None


class _Projects(msgspec.Struct):
    results: list[_Named]
    next: str | None


class _Access(msgspec.Struct):
    access: str


# `include` applies to a task and to its annotations alike.
_ANNOTATION_FIELDS = ("result", "completed_by", "was_cancelled", "ground_truth", "last_action", "updated_at")
_LISTING = {
    "include": ",".join((*Task.__struct_fields__, *_ANNOTATION_FIELDS)),
    "fields": "all",
    "review": "true",  # or listing a task can make the project's model predict it
    "resolve_uri": "false",
}
_INHERITED = "label_config,expert_instruction,show_instruction"


class Api:
    """Tasks are listed, never exported: each export leaves a copy of itself on the server's disk."""

    def __init__(self, url: str, project: int, token: str) -> None:
        self.url, self._project, self._token = _checked_url(url), project, token.strip()
        if not re.fullmatch(r"[\w.-]+", self._token, re.ASCII):
            raise InputError(f"set {TOKEN_VARIABLE} to the token alone, from Label Studio's Account & Settings page")
        self._is_personal = "." in self._token  # a JWT, which buys access tokens that last five minutes
        self._authorization = "" if self._is_personal else f"Token {self._token}"
        self._client = httpx.Client(
            base_url=f"{self.url}/api/",
            timeout=REQUEST_TIMEOUT,
            follow_redirects=False,
            trust_env=self.url.startswith("https:"),  # over plain HTTP, a proxy would read the token
        )

    def close(self) -> None:
        self._client.close()

    def project(self) -> tuple[Project, datetime]:
        """With the time by the server's clock, which is the one that stamps changes."""
        fields = {"include": ",".join(Project.__struct_fields__)}
        response = self._authorized("GET", f"projects/{self._project}/", params=fields)
        date = response.headers.get("date")
        return self._read(response, Project), parsedate_to_datetime(date) if date else datetime.now(UTC)

    def pages(self, since: datetime | None = None, after: int = 0) -> Iterator[list[Task]]:
        """The tasks with an id above `after`, in order: all, or those changed since a time."""
        changed = [_greater("updated_at", "Datetime", f"{since:%Y-%m-%dT%H:%M:%S.%fZ}")] if since else []
        more = True
        while more:
            # By id: page numbers would shift as tasks change, and pass some over.
            items = [*changed, _greater("id", "Number", after)]
            page = self._list({"filters": {"conjunction": "and", "items": items}}, _Page[Task])
            if not page.tasks:
                return
            yield page.tasks
            after, more = page.tasks[-1].id, page.total > len(page.tasks)

    def tasks(self, ids: list[int]) -> list[Task]:
        """Those that exist, of at most a page."""
        return self._selected(ids, _Page[Task])

    def contents(self, ids: list[int]) -> dict[int, dict[str, Any]]:
        """What those tasks show."""
        return {task.id: task.data for task in self._selected(ids, _Page[_Content], include="id,data")}

    def user_ids(self, names: Iterable[str]) -> frozenset[str]:
        """Of users who are named by their email or their id."""
        users = self._read(self._authorized("GET", "users/"), list[_Named])
        known = {name: str(user.id) for user in users for name in (str(user.id), user.email.casefold())}
        try:
            return frozenset(known[name.strip().casefold()] for name in names)
        except KeyError as error:
            raise InputError(f"--expert: Label Studio has no user {error}: give their email or id") from None

    def sibling(self, title: str) -> Api:
        """The project with this title. If there is none, it is made, with this one's questions and instructions."""
        number = self._find_project(title)
        if number is None:
            own = self._authorized("GET", f"projects/{self._project}/", params={"include": _INHERITED})
            fields = self._read(own, dict[str, Any])
            fields = {"title": title, **{name: fields[name] for name in _INHERITED.split(",")}}
            number = self._read(self._authorized("POST", "projects/", json=fields), _Named).id
        other = copy.copy(self)
        other._project = number
        return other

    @property
    def page(self) -> str:
        return f"{self.url}/projects/{self._project}"

    def add_tasks(self, tasks: list[dict[str, Any]]) -> None:
        self._read(self._authorized("POST", f"projects/{self._project}/import", json=tasks), msgspec.Raw)

    def set_config(self, config: str) -> None:
        self._read(self._authorized("PATCH", f"projects/{self._project}/", json={"label_config": config}), msgspec.Raw)

    def set_overlap(self, task: int, overlap: int, finished: bool) -> None:
        response = self._authorized("PATCH", f"tasks/{task}/", json={"overlap": overlap, "is_labeled": finished})
        if response.status_code != httpx.codes.NOT_FOUND:  # deleted since it was listed
            self._read(response, msgspec.Raw)

    def _find_project(self, title: str) -> int | None:
        matches: list[int] = []
        for page in count(1):
            params = {"title": title, "include": "id,title", "page": page}  # which finds any title that holds this one
            found = self._read(self._authorized("GET", "projects/", params=params), _Projects)
            matches += (project.id for project in found.results if project.title == title)
            if not found.next:
                break
        return min(matches, default=None)

    def _selected[Listed: (Task, _Content)](
        self, ids: list[int], kind: type[_Page[Listed]], **listing: str
    ) -> list[Listed]:
        page = self._list({"selectedItems": {"all": False, "included": ids}}, kind, **listing)
        if page.total > len(page.tasks):  # the server has a smaller page
            return page.tasks + self._selected(
                [number for number in ids if number > page.tasks[-1].id], kind, **listing
            )
        return page.tasks

    def _list[Reply](self, query: dict[str, Any], kind: type[Reply], **listing: str) -> Reply:
        params = {**_LISTING, "project": self._project, "page_size": PAGE, "query": msgspec.json.encode(query).decode()}
        return self._read(self._authorized("GET", "tasks/", params=params | listing), kind)

    def _authorized(self, method: str, path: str, **options: Any) -> httpx.Response:
        if self._authorization:
            response = self._send(method, path, headers={"Authorization": self._authorization}, **options)
            if response.status_code != httpx.codes.UNAUTHORIZED or not self._is_personal:
                return response
        granted = self._read(self._send("POST", "token/refresh/", json={"refresh": self._token}), _Access)
        self._authorization = f"Bearer {granted.access}"
        return self._send(method, path, headers={"Authorization": self._authorization}, **options)

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            return self._client.request(method, path, **options)
        except httpx.HTTPError as error:
            # A protocol error quotes the bytes, and the token may be among them.
            cause = type(error).__name__ if isinstance(error, httpx.ProtocolError) else error
            raise ServerError(f"cannot reach Label Studio at {self.url}: {cause}") from None

    def _read[Reply](self, response: httpx.Response, kind: type[Reply]) -> Reply:
        """An error never quotes the reply, which may echo the token."""
        if not response.is_success:
            raise ServerError(f"Label Studio at {self.url} {self._refusal(response)}")
        try:
            return msgspec.json.decode(response.content, type=kind)
        except msgspec.DecodeError:
            raise ServerError(
                f"{self.url} does not answer as Label Studio does: check --url, and any login page in front of it"
            ) from None

    def _refusal(self, response: httpx.Response) -> str:
        if response.next_request:
            place = response.next_request.url
            return (
                f"redirects to {place.scheme}://{place.netloc.decode()}, and the token does not follow redirects: "
                "give the final address as --url"
            )
        if response.status_code == httpx.codes.UNAUTHORIZED:
            cause = "expired or revoked" if self._is_personal else "wrong, or legacy tokens are turned off"
            return f"refused the token in {TOKEN_VARIABLE}: it is {cause}. Create a personal access token"
        if response.status_code in (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND):
            return f"has no project {self._project} that this token may change: check --url and --project"
        return f"answered {response.request.method} {response.request.url.path} with status {response.status_code}"


def _greater(field: str, kind: str, value: object) -> dict[str, object]:
    return {"filter": f"filter:tasks:{field}", "operator": "greater", "type": kind, "value": value}


def _checked_url(text: str) -> str:
    """The server's address, also from that of one of its pages.

    >>> _checked_url("https://example.com/studio/projects/7/data?tab=2")
    'https://example.com/studio'
    """
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise InputError("--url: must be an address such as http://localhost:8080, without a user or password")
    return f"{url.scheme}://{url.netloc.decode()}{re.sub(r'/(api|projects)(/.*)?$', '', url.path).rstrip('/')}"
