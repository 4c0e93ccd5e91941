"""The site, the upload form and the JSON API."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import anyio
from fastapi import FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hgb.core.errors import HGBError
from hgb.core.names import find_name, require_name
from hgb.core.version import VERSION
from hgb.datasets import load_dataset
from hgb.datasets.public_file import SUFFIX, public_file
from hgb.evaluation import Evaluator
from hgb.leaderboard.board import audit_warnings, read_board, table_key
from hgb.leaderboard.entries import LONGEST_NAME, LONGEST_NOTES, Entry
from hgb.leaderboard.site import POLICY, render_site
from hgb.server.database import Database, DatabaseError, Entrant, QuotaError
from hgb.server.future import refuse_later_rows
from hgb.server.scoring import MOST_RUNS, Upload, refuse_other_datasets, scored

log = logging.getLogger(__name__)

API = "api/v1"
SCORED_AT_ONCE = 2  # bounds the memory that uploads take; the others wait on disk
PAGE_SIZE = 1000
# In ROC-AUC. Between the two, a shortcut may be a true trait of the graph, such as following back.
HINTS, TELLS = 0.6, 0.95
READING = ["GET", "HEAD"]
# Not from `mimetypes`, whose answers on Windows can make a browser refuse the script.
KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
SAFE = {"Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'", "X-Content-Type-Options": "nosniff"}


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
    ) -> None:
        self.database, self.quota, self.most_bytes = database, quota, megabytes * 10**6
        self.board = list(read_board(board).values()) if board else []
        self.evaluators: dict[str, Evaluator] = {}
        for place in datasets:
            data = load_dataset(place)
            if data.hidden:
                raise HGBError(f"{place} has no test answers to score on. Host the dataset's whole folder.")
            if data.split is not None:
                raise HGBError(
                    f"{data.name} has several splits, and one's training labels are another's answers."
                )
            refuse_later_rows(data)
            if find_name(data.name, self.evaluators):
                raise HGBError(f"Two datasets are named {data.name}. Rename one's folder.")
            self.evaluators[data.name] = Evaluator(data)
            for roc_auc, finding in data.task.shortcuts(
                data.graph, data.queries, partial(self.evaluators[data.name].score, numbered=True)
            ):
                if roc_auc >= TELLS:
                    raise HGBError(f"The download of {data.name} would give its answers away: {finding}")
                if roc_auc >= HINTS:
                    log.warning("In the download of %s, %s", data.name, finding)
            if data.official_name:
                log.warning("Anyone can get the test labels of %s: it is in the registry.", data.name)
            for warning in audit_warnings(place):  # for the host alone: it could show entrants a short cut
                log.warning("Audit of %s: %s", data.name, warning)
        self.public = {name: public_file(each.dataset, share_ids) for name, each in self.evaluators.items()}
        self.layouts = {
            name: replace(each.dataset.prediction_format, hides_ids=not share_ids)
            for name, each in self.evaluators.items()
        }
        self.datasets = [
            {
                "name": name,
                "task": each.dataset.task.name,
                "dataset_fingerprint": each.dataset.fingerprint,
                "test_items": len(each.dataset.queries),
                "download": f"{API}/datasets/{quote(name, safe='')}{SUFFIX}",
            }
            for name, each in self.evaluators.items()
        ]
        self.limits = {"quota": quota, "megabytes": megabytes, "runs": MOST_RUNS}
        self.limits |= {"name": LONGEST_NAME, "notes": LONGEST_NOTES}
        self._entries: dict[int, Entry] = {}
        self._site: dict[str, str] = {}
        self._lock = threading.Lock()

    def site(self) -> dict[str, str]:
        with self._lock:
            new = self.database.entries(after=max(self._entries, default=0))
            if new or not self._site:
                entries = self._entries | new
                self._site = render_site([*self.board, *entries.values()], self.datasets, self.limits)
                self._entries = entries
            return self._site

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
        self.database.require_quota(entrant, self.quota)
        return entrant

    def submit(self, entrant: Entrant, form: FormData) -> dict[str, Any]:
        texts = {key: value for key, value in form.items() if isinstance(value, str)}
        files = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
        evaluator = self.evaluators[require_name("dataset", texts.get("dataset", "")[:200], self.evaluators)]
        about = {"name": texts.get("name", ""), "notes": texts.get("notes", ""), "submitter": entrant.name}
        uploads = [Upload(each.filename or "", each.file.read()) for each in files]
        refuse_other_datasets(uploads, evaluator.dataset.name, self.evaluators)
        entry = scored(evaluator, self.layouts[evaluator.dataset.name], uploads, about, self.most_bytes)
        number, left = self.database.accept(entrant, entry, self.quota)
        del entry["entry"]["predictions"]
        return {"id": number, "left_today": left, "page": f"{quote(table_key(entry))}.html", "result": entry}


def make_app(host: Host) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="hgb", version=VERSION, docs_url=None, redoc_url=None, openapi_url=None)
    scoring = anyio.Semaphore(SCORED_AT_ONCE)

    @app.exception_handler(HGBError)
    def refuse(_: Request, error: HGBError) -> JSONResponse:
        return _refusal(429 if isinstance(error, QuotaError) else 400, str(error))

    @app.exception_handler(HTTPException)
    def refuse_request(_: Request, error: HTTPException) -> JSONResponse:
        return _refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    def drop(*_: object) -> JSONResponse:
        return _refusal(400, "The upload broke off.")

    @app.exception_handler(DatabaseError)
    def excuse(_: Request, error: DatabaseError) -> JSONResponse:
        log.error("%s", error)
        return _refusal(503, "The server cannot use its database, so nothing was stored. Tell its host.")

    @app.get(f"/{API}/datasets")
    def datasets() -> dict[str, Any]:
        return {"datasets": host.datasets, "limits": host.limits}

    @app.api_route(f"/{API}/datasets/{{name}}{SUFFIX}", methods=READING)
    def download(name: str) -> Response:
        if (found := find_name(name, host.public)) is None:
            raise HTTPException(404, f"This server hosts only {', '.join(host.public) or 'a board'}.")
        return Response(host.public[found], media_type="application/octet-stream", headers=SAFE)

    @app.get(f"/{API}/submissions")
    def submissions(after: Annotated[int, Query(ge=0, lt=2**63)] = 0) -> Response:
        entries = host.database.entries(after, PAGE_SIZE)
        listed = [{"id": number, "result": entry} for number, entry in entries.items()]
        return JSONResponse({"submissions": listed}, headers=SAFE)

    @app.post(f"/{API}/submissions")
    async def submit(request: Request) -> Response:
        entrant = await run_in_threadpool(host.admit, request)
        async with request.form(max_fields=10) as form, scoring:
            return JSONResponse(await run_in_threadpool(host.submit, entrant, form), 201, SAFE)

    @app.api_route("/", methods=READING)
    @app.api_route("/{name}", methods=READING)
    def page(name: str = "index.html") -> Response:
        if (text := host.site().get(name)) is None:
            raise HTTPException(404, "There is no such page.")
        kind = KINDS.get(Path(name).suffix, "text/plain")
        return Response(text, media_type=kind, headers={**SAFE, "Cache-Control": "no-cache"})

    return app


def _refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    # A cause can quote the upload, whose half of a surrogate pair would not encode.
    cause = cause.encode(errors="replace").decode()
    return JSONResponse({"detail": cause}, status, {**SAFE, **(headers or {})})
