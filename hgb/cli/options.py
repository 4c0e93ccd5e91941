"""The options of every command that trains."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any
from uuid import uuid4

import click

_OPTIONS = [
    click.option("--model", required=True, help="A name from `hgb models`."),
    click.option("--dataset", required=True, help="A name from `hgb datasets list`, or a folder or zip."),
    click.option("--epochs", type=int, help="Train for at most this many epochs."),
    click.option(
        "--features", help="Types that keep their features: all, none, author,paper:onehot, or 0-5."
    ),
    click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change one setting."),
    click.option(
        "--config", type=click.Path(dir_okay=False, path_type=Path), help="A YAML file of settings."
    ),
    click.option("--backend", metavar="fused|torch|dgl", help="[default: fused on CPU, torch elsewhere]"),
    click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N."),
    click.option("--out", type=click.Path(path_type=Path), help="[default: a new folder under runs/]"),
    click.option("--overwrite", is_flag=True, help="Replace what an earlier run left in --out."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
]


def training_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets --config, --epochs, --features, --ortho and --set together, as `settings`."""

    @wraps(command)
    def gathered(
        epochs: int | None,
        features: str | None,
        assignments: tuple[str, ...],
        config: Path | None,
        out: Path | None,
        **others: Any,
    ) -> None:
        from hgb.core.config import parse_assignments, read_settings

        settings = read_settings(config) if config else {}
        flags = {"epochs": epochs, "features": features, "ortho": others.pop("ortho", False) or None}
        settings |= {key: value for key, value in flags.items() if value is not None}
        out = out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{uuid4().hex[:4]}")
        command(settings=settings | parse_assignments(assignments), out=out, **others)

    decorated: Callable[..., None] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
