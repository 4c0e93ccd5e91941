"""Sending a submission."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin

import requests
from requests.exceptions import InvalidSchema, InvalidURL, MissingSchema

from hgb.core.errors import HGBError
from hgb.core.outputs import refuse_refit, verified
from hgb.core.result import RESULT
from hgb.leaderboard.entries import read_run
from hgb.server.by_products import without_by_products

TIMEOUTS = 10, 600  # seconds to connect, and to wait for the score


def submit(
    server: str, token: str, sources: Sequence[Path], dataset: str | None, name: str, notes: str
) -> dict[str, Any]:
    """`sources` are one run's folder, or prediction files. Returns the server's answer."""
    for source in sources:
        refuse_refit(source)
    files = [each / RESULT if each.is_dir() else each for each in sources]
    if not (files := list(map(verified, without_by_products(files)))):
        raise HGBError(f"{sources[0]} is no prediction file. Give the --out folder of one run.")
    if repeated := [each for at, each in enumerate(files) if each.resolve() in map(Path.resolve, files[:at])]:
        raise HGBError(f"{repeated[0]} is given twice, and would count as two runs.")
    for path in [each for each in files if each.suffix.lower() == ".json"]:
        if not path.is_file():
            raise HGBError(f"{path.parent} holds no result.json. Give the --out folder of one run.")
        result, predictions = read_run(path)
        dataset, given = dataset or result["dataset"], {each.name for each in files}
        files += [each for each in predictions if each.name not in given]
    if missing := [each for each in files if not each.is_file()]:
        raise HGBError(f"{missing[0]} is missing. Keep a run's prediction files beside its result.json.")
    base = f"{server.rstrip('/')}/"

    def authorised(request: requests.PreparedRequest) -> requests.PreparedRequest:
        # A plain header would yield to .netrc.
        request.headers["Authorization"] = f"Bearer {quote(token.strip())}"
        return request

    try:
        response = requests.post(
            f"{base}api/v1/submissions",
            {"dataset": dataset or "", "name": name, "notes": notes},
            files=[("files", (path.name, path.read_bytes())) for path in files],
            auth=authorised,
            timeout=TIMEOUTS,
            allow_redirects=False,
        )
    except (MissingSchema, InvalidSchema, InvalidURL):
        raise HGBError(f"--server takes an address such as http://127.0.0.1:8000, not {server!r}.") from None
    except requests.RequestException as error:
        raise HGBError(
            f"No answer from {server} ({type(error).__name__}). Check the address, and send it again. "
            "If it did arrive, it still counts only once."
        ) from None
    try:
        answer = response.json()
        if response.status_code in (200, 201):
            return answer | {"page": urljoin(base, answer["page"])}
        if response.status_code not in (404, 405):
            raise HGBError(f"The server refused the submission. {answer['detail']}")
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    moved = f", pointing to {response.headers['Location']}" if response.is_redirect else ""
    raise HGBError(
        f"{server} answered {response.status_code} {response.reason}{moved}. "
        "Give --server the address of an hgb server, without a page's name."
    )
