"""`hgb serve`, `hgb tokens` and `hgb submit`"""

import json
import socket
from collections.abc import Callable
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from hgb.cli.options import Command
from hgb.core.errors import needs_extra


def open_database(path: Path, only_read: bool = False) -> Any:
    from hgb.server.database import Database

    return Database(path, only_read)


def db_option(exists: bool) -> Callable[[Command], Command]:
    kind = click.Path(exists=exists, dir_okay=False, path_type=Path)
    return click.option("--db", type=kind, default="hgb.sqlite", show_default=True, help="The SQLite file.")


@click.command()
@click.option(
    "--dataset", "datasets", multiple=True, metavar="D", help="Take submissions for this. Repeatable."
)
@click.option("--board", type=click.Path(path_type=Path), help="Also show this folder's entries.")
@db_option(exists=False)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
)
@click.option("--quota", type=click.IntRange(1), default=10, show_default=True, help="Per token and day.")
@click.option("--max-mb", type=click.IntRange(1), default=50, show_default=True, help="Per submission.")
@click.option("--share-ids", is_flag=True, help="Put imported sets' own ids in the download and in messages.")
@click.option("--deadline", metavar="WHEN", help="As in 2030-06-30T23:59+02:00.  [default: none]")
@click.option(
    "--public-share",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="F",
    help="The share of the test set that is scored until the close. The rest gives the final ranking.  "
    "[default: 0.3, and 1 for a registered set]",
)
def serve(
    datasets: tuple[str, ...],
    board: Path | None,
    db: Path,
    host: str,
    port: int,
    quota: int,
    max_mb: int,
    share_ids: bool,
    deadline: str | None,
    public_share: float | None,
) -> None:
    """Serve a leaderboard that scores submissions against test labels which stay here."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise click.ClickException(needs_extra("This", "server"))
    if not datasets and not board:
        raise click.UsageError("Give a --dataset to take submissions for, a --board to show, or both.")
    if public_share != public_share:  # NaN passes any range
        raise click.UsageError("--public-share is above 0 and at most 1.")
    import uvicorn

    from hgb.server.app import Host, make_app
    from hgb.server.database import is_blank
    from hgb.server.deadlines import now, read_deadline

    end = None if deadline is None else read_deadline(deadline)
    six = ":" in host
    with socket.create_server((host, port), family=socket.AF_INET6 if six else socket.AF_INET) as listener:
        if is_blank(db):  # a lost database must not pass for a quiet contest
            click.echo(f"Starting a new database in {db.absolute()}, with no tokens.", err=True)
        known = Host(open_database(db), datasets, board, quota, max_mb, share_ids, public_share, end)
        for each in known.datasets(now()):
            click.echo(f"{each['name']}: {each['status']} {each['scoring']}", err=True)
        if not ip_address(listener.getsockname()[0]).is_loopback:
            click.echo("This is plain HTTP, so tokens travel in the clear. Use a TLS proxy.", err=True)
        click.echo(f"Serving on http://{f'[{host}]' if six else host}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(make_app(known), log_config=None)).run([listener])


@click.group()
def tokens() -> None:
    """Manage who may submit. The server can be running meanwhile."""


@tokens.command()
@click.argument("name")
@db_option(exists=False)
def add(name: str, db: Path) -> None:
    """Print a new token for NAME, which the board shows beside their entries. It cannot be shown again."""
    from hgb.server.database import is_blank

    is_new = is_blank(db)
    click.echo(open_database(db).add_token(name))
    if is_new:  # in another folder than the server's, the token would be of no use
        click.echo(f"Created {db.absolute()}. The server needs the same --db.", err=True)


@tokens.command()
@click.argument("name")
@db_option(exists=True)
def revoke(name: str, db: Path) -> None:
    """End NAME's token. Their submissions stay."""
    open_database(db).revoke_token(name)
    click.echo(f"Revoked the token of {name}. Their submissions stay; see `hgb submissions remove`.")


@tokens.command("list")
@db_option(exists=True)
def list_tokens(db: Path) -> None:
    """Show the names and their numbers of submissions."""
    entrants = open_database(db, only_read=True).entrants()
    rows = [(name, "valid" if holds else "revoked", count) for name, holds, count in entrants]
    click.echo(tabulate(rows, ["name", "token", "submissions"], disable_numparse=bool(rows)))


@click.command()
@click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--server", metavar="URL", required=True, envvar="HGB_SERVER", show_envvar=True)
@click.option("--token", required=True, envvar="HGB_TOKEN", show_envvar=True)
@click.option("--dataset", help="Its name on the server.  [default: the run's, or the server's only one]")
@click.option("--name", default="", help="[default: the run's model, or the first file's name]")
@click.option("--notes", default="", help="A line to show with the entry.")
@click.option("--json", "as_json", is_flag=True, help="Print the server's answer.")
def submit(as_json: bool, **options: Any) -> None:
    """Send a run's folder, prediction files or a submission zip to a server, and print the scores."""
    from hgb.metrics import metric_of, units
    from hgb.server import client

    answer = client.submit(**options)
    result, runs = answer["result"], len(answer["result"]["runs"])
    metrics = {key: metric_of(result, key) for key in result["metrics"]}
    part = result["entry"].get("contest", {}).get("part", "whole")
    items = result["dataset"] if part == "whole" else f"the {part} part of {result['dataset']}"
    outcome = answer.get("detail", f"Accepted as submission {answer['id']}.")
    lines = [
        f"{outcome} Submissions left today: {answer['left_today']}.",
        *answer.get("remarks", ()),
        f"Test scores of {runs} run{'s' * (runs > 1)} on {items}, in {units(metrics.values())}:",
    ]
    for key, each in result["metrics"].items():
        mean, std = (metrics[key].format(each[part], each["mean"]) for part in ("mean", "std"))
        lines.append(f"{key}: {mean}" + f" ± {std}" * (runs > 1))
    click.echo(json.dumps(answer, indent=2) if as_json else "\n".join([*lines, answer["page"]]))
