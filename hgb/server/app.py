"""The site, the upload form and the JSON API."""

import logging
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote

import anyio
from fastapi import FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hgb.core.errors import HGBError
from hgb.core.names import find_name, require_name
from hgb.core.version import VERSION
from hgb.datasets.public_file import SUFFIX
from hgb.evaluation.jackknife import Shifts
from hgb.leaderboard.board import entry_files, table_key
from hgb.leaderboard.entries import LONGEST_NAME, LONGEST_NOTES, Entry, digest
from hgb.leaderboard.shifts import stored_shifts
from hgb.leaderboard.site import POLICY, render_page, render_site
from hgb.server import deadlines
from hgb.server.baselines import store_board
from hgb.server.changes import rescore_changed
from hgb.server.contest import ClosedError, Contest, Record, shown_entries, shown_entry
from hgb.server.database import Database, DatabaseError, Entrant, QuotaError
from hgb.server.hosting import start_contests
from hgb.server.scoring import MOST_RUNS, Upload, refuse_other_datasets, scored

log = logging.getLogger(__name__)

API = "api/v1"
SCORED_AT_ONCE = 2  # bounds the memory that uploads take; the others wait on disk
PAGE_SIZE = 1000
BOARD_SECONDS = 0.5  # between looks at the board's folder
READING = ["GET", "HEAD"]
# Not from `mimetypes`, whose answers on Windows can make a browser refuse the script.
KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
SAFE = {"Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'", "X-Content-Type-Options": "nosniff"}
STATUSES = {QuotaError: 429, ClosedError: 403}


class View(NamedTuple):
    """What the server shows, until its `state` changes."""

    state: list[Any]
    contests: list[Contest]
    submissions: dict[int, Entry]
    site: dict[str, str]


class Host:
    """What a server knows."""

    def __init__(
        self,
        database: Database,
        datasets: Sequence[str],
        board: Path | None,
        quota: int,
        megabytes: int,
        share_ids: bool = False,
        public_share: float | None = None,
        deadline: datetime | None = None,
    ) -> None:
        self.database, self.quota, self.most_bytes = database, quota, megabytes * 10**6
        self.board, self._board_state, self._board_fault = board, _state_of(board), ""
        self.hosted = start_contests(database, datasets, share_ids, public_share, deadline)
        started = {each.contest.id for each in self.hosted.values()}
        rescore_changed(database, [each for each in database.contests() if each.id not in started])
        store_board(database, self.hosted, board)
        self.limits = {"quota": quota, "megabytes": megabytes, "runs": MOST_RUNS}
        self.limits |= {"name": LONGEST_NAME, "notes": LONGEST_NOTES}
        self._view, self._lock = View([], [], {}, {}), threading.Lock()
        self._closed = _closed_ids(database.contests(), deadlines.now())
        self._shifts: dict[tuple[Any, ...], Sequence[Shifts] | str] = {}

    def contests(self) -> dict[str, Contest]:
        """Those hosted here by name, with their deadlines as they are now."""
        stored = {each.id: each for each in self.database.contests()}
        return {name: stored.get(each.contest.id, each.contest) for name, each in self.hosted.items()}

    def datasets(self, moment: datetime) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "task": self.hosted[name].data.task.name,
                "dataset_fingerprint": self.hosted[name].data.fingerprint,
                "test_items": sum(contest.sizes.values()),
                "download": f"{API}/datasets/{quote(name, safe='')}{SUFFIX}",
                "part": contest.part(moment),
                "deadline": contest.deadline,
                "closed": contest.is_closed(moment),
                "status": contest.status(moment),
                "scoring": contest.scoring(moment),
                "file_format": self.hosted[name].layout.described(),
            }
            for name, contest in self.contests().items()
        ]

    def view(self) -> View:
        self.follow_board()
        with self._lock:
            state, contests, moment = self.database.state(), self.database.contests(), deadlines.now()
            closed = _closed_ids(contests, moment)
            # A label may have been corrected since the start, and the final ranking must not miss that.
            if newly := closed - self._closed:
                rescore_changed(self.database, [each for each in contests if each.id in newly])
                state, contests = self.database.state(), self.database.contests()
            self._closed = closed
            state += [each.is_closed(moment) for each in contests]
            if state != self._view.state:
                self._view = self._rendered(state, contests, moment)
            return self._view

    def _rendered(self, state: list[Any], contests: list[Contest], moment: datetime) -> View:
        shown = shown_entries(contests, [*self.database.baselines(), *self.database.submissions()], moment)
        records = {id(entry): record for record, entry in shown}
        site = render_site(
            [entry for _, entry in shown],
            self.datasets(moment),
            self.limits,
            shifts=lambda entry: self._shifts_of(records[id(entry)], entry, contests),
        )
        return View(state, contests, {record.id: entry for record, entry in shown if record.received}, site)

    def _shifts_of(self, record: Record, entry: Entry, contests: list[Contest]) -> Sequence[Shifts] | str:
        """On the part that is shown, so that no mark or interval tells of the other."""
        part = entry["entry"].get("contest", {}).get("part") if record.contest else None
        hosted = next((each for each in self.hosted.values() if each.contest.id == record.contest), None)
        if hosted and not hosted.is_current(contests):
            return "The test needs the corrected data, which this server has not yet loaded."
        if (key := (record.id, record.received, part)) not in self._shifts:
            packed = self.database.predictions(record) or []
            if hosted and part and packed:
                self._shifts[key] = [hosted.parts[part].shifts(each) for each in hosted.values(packed)]
            else:
                self._shifts[key] = stored_shifts(entry | {"entry": entry["entry"] | {"predictions": packed}})
        return self._shifts[key]

    def follow_board(self) -> None:
        with self._lock:
            try:
                if (state := _state_of(self.board)) != self._board_state:
                    self._board_state = state
                    store_board(self.database, self.hosted, self.board)
            except (HGBError, OSError) as error:
                if str(error) != self._board_fault:
                    log.error("The board stays as it was. %s", error)
                self._board_fault = str(error)
                if isinstance(error, DatabaseError):  # it may be only busy
                    self._board_state = []

    def admit(self, request: Request) -> Entrant:
        """Decided from the headers, before any of the upload is stored."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        entrant = self.database.entrant_with(token.strip()) if scheme.lower() == "bearer" else None
        if entrant is None:
            cause = "The token is missing, wrong or revoked. Ask the server's host for one."
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        length = request.headers.get("content-length", "")
        if not length.isdigit() or "transfer-encoding" in request.headers:
            raise HTTPException(411, "Send the upload with a Content-Length, and not in chunks.")
        if int(length) > self.most_bytes:
            raise HTTPException(413, f"The upload is over the limit of {self.limits['megabytes']} MB.")
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise HTTPException(415, "Send the upload as multipart/form-data, with its files as `files`.")
        return entrant

    def submit(self, entrant: Entrant, form: FormData, received: datetime) -> dict[str, Any]:
        texts = {key: value for key, value in form.items() if isinstance(value, str)}
        files = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
        if not (name := texts.get("dataset", "")[:200]) and len(self.hosted) != 1:
            hosts = ", ".join(self.hosted) or "only a board"
            raise HGBError(f"Name the dataset of these files, as with --dataset. This server hosts {hosts}.")
        name = require_name("dataset", name or next(iter(self.hosted)), self.hosted)
        hosted, contest = self.hosted[name], self.contests()[name]
        contest.require_open(received)
        about = {"name": texts.get("name", ""), "notes": texts.get("notes", ""), "submitter": entrant.name}
        uploads = [Upload(each.filename or "", each.file.read()) for each in files]
        refuse_other_datasets(uploads, name, self.hosted)
        entry, remarks = scored(hosted, uploads, about, self.most_bytes)
        packed, stamp = entry["entry"].pop("predictions"), received.isoformat(timespec="microseconds")
        new = Record(0, contest.id, entry, hosted.scores(packed), stamp, digest(packed))
        stored, left, repeated = self.database.accept(entrant, hosted.contest, new, packed, self.quota)
        if stored.removed:
            raise HGBError(
                f"These are the predictions of your submission {stored.id}, which the host removed."
            )
        shown = shown_entry(contest, stored, received)
        answer = {"id": stored.id, "left_today": left, "repeated": repeated, "remarks": remarks}
        if repeated:
            answer["detail"] = (
                f"These are the predictions of your submission {stored.id}, and count only once."
            )
        return answer | {"page": f"{quote(table_key(shown))}.html", "result": shown}


def _closed_ids(contests: Sequence[Contest], moment: datetime) -> set[str]:
    return {each.id for each in contests if each.is_closed(moment)}


def _state_of(board: Path | None) -> list[Any]:
    files = entry_files(board) if board else []
    return [(path, (stat := path.stat()).st_mtime_ns, stat.st_size, stat.st_ino) for path in files]


def make_app(host: Host) -> FastAPI:
    async def follow_board() -> None:
        """An export reads the baselines from the database, whether or not anybody has asked for a page."""
        while host.board:
            await anyio.sleep(BOARD_SECONDS)
            await run_in_threadpool(host.follow_board)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(follow_board)
            yield
            tasks.cancel_scope.cancel()

    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(
        title="hgb", version=VERSION, docs_url=None, redoc_url=None, openapi_url=None, lifespan=lifespan
    )
    app.router.redirect_slashes = False  # its redirects would leave a proxy's path prefix
    scoring = anyio.Semaphore(SCORED_AT_ONCE)

    @app.exception_handler(HGBError)
    def refuse(request: Request, error: HGBError) -> Response:
        return _refusal(request, STATUSES.get(type(error), 400), str(error))

    @app.exception_handler(HTTPException)
    def refuse_request(request: Request, error: HTTPException) -> Response:
        cause = "There is no such page." if error.detail == "Not Found" else error.detail
        return _refusal(request, error.status_code, cause, error.headers)

    @app.exception_handler(ClientDisconnect)
    def drop(request: Request, _: Exception) -> Response:
        return _refusal(request, 400, "The upload broke off.")

    @app.exception_handler(DatabaseError)
    def excuse(request: Request, error: DatabaseError) -> Response:
        log.error("%s", error)
        cause = "The server cannot use its database, so nothing was stored. Tell its host."
        return _refusal(request, 503, cause)

    @app.get(f"/{API}/datasets")
    def datasets() -> dict[str, Any]:
        return {"datasets": host.datasets(deadlines.now()), "limits": host.limits}

    @app.api_route(f"/{API}/datasets/{{name}}{SUFFIX}", methods=READING)
    def download(name: str) -> Response:
        if (found := find_name(name, host.hosted)) is None:
            raise HTTPException(404, f"This server hosts only {', '.join(host.hosted) or 'a board'}.")
        return Response(host.hosted[found].download, media_type="application/octet-stream", headers=SAFE)

    @app.get(f"/{API}/submissions")
    def submissions(after: Annotated[int, Query(ge=0, lt=2**63)] = 0) -> Response:
        listed = [{"id": at, "result": entry} for at, entry in host.view().submissions.items() if at > after]
        return JSONResponse({"submissions": listed[:PAGE_SIZE]}, headers=SAFE)

    @app.post(f"/{API}/submissions")
    async def submit(request: Request) -> Response:
        entrant = await run_in_threadpool(host.admit, request)
        async with request.form(max_fields=10) as form:
            received = deadlines.now()  # before the wait, which is longest just before a deadline
            async with scoring:
                answer = await run_in_threadpool(host.submit, entrant, form, received)
        return JSONResponse(answer, 200 if answer["repeated"] else 201, SAFE)

    @app.api_route("/", methods=READING)
    @app.api_route("/{name}", methods=READING)
    def page(name: str = "index.html") -> Response:
        view = host.view()
        if (text := view.site.get(name)) is not None:
            kind = KINDS.get(Path(name).suffix, "text/plain")
            return Response(text, media_type=kind, headers={**SAFE, "Cache-Control": "no-cache"})
        # A table's address has its name and fingerprint, and links to it must outlive a change of either.
        for contest in reversed(view.contests):
            key = table_key(
                {"dataset": contest.dataset, "dataset_fingerprint": contest.fingerprint, "runs": []}
            )
            if (
                any(name.endswith(f"-{each[:12]}.html") for each in contest.downloads)
                and f"{key}.html" in view.site
            ):
                return RedirectResponse(f"./{quote(key)}.html", headers=SAFE)
        raise HTTPException(404)

    return app


def _refusal(request: Request, status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    # A cause can quote the upload, whose half of a surrogate pair would not encode.
    cause, headers = cause.encode(errors="replace").decode(), {**SAFE, **(headers or {})}
    if request.scope["path"].startswith("/api/") or request.method not in READING:
        return JSONResponse({"detail": cause}, status, headers)
    root = "../" * (request.scope["raw_path"].count(b"/") - 1)  # relative, for a proxy's path prefix
    return HTMLResponse(render_page("refusal.html", cause=cause, root=root), status, headers)
