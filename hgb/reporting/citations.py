"""BibTeX for what a run or a comparison used. references.json has every entry, and who needs it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from hgb.core.result import ORTHO
from hgb.core.version import VERSION
from hgb.datasets.registry import registry
from hgb.reporting.finished import Finished, finished_in

Used = tuple[str, list[str] | None]  # a name, and its entries' keys if they are known


@cache
def references() -> dict[str, Any]:
    return json.loads(files(__package__).joinpath("references.json").read_bytes())


def cite(*runs: str | PathLike[str]) -> str:
    """Return BibTeX for hgb, and for the models, methods and datasets that some runs used.

    A comment above each entry says what it stands for. Another names whatever hgb has no entry for.

    Args:
        *runs: Folders of runs or comparisons.
    """
    known, finished = references(), [each for run in runs for each in finished_in(Path(run))]
    used: list[Used] = [("hgb", known["methods"]["hgb"])]
    used += [each for run in finished for each in (*_methods(run), _dataset(run))]
    reasons = defaultdict[str, dict[str, None]](dict)
    for name, keys in used:
        for key in keys or ():
            reasons[key][name] = None
    versions = {run.result["provenance"]["hgb"] for run in finished if run.result} or {VERSION}
    entries = known["entries"] | {
        "hgb": known["entries"]["hgb"] | {"note": f"Version {_plain(', '.join(sorted(versions)))}"}
    }
    blocks = [f"% {', '.join(names)}\n{_bibtex(key, entries[key])}" for key, names in reasons.items()]
    if lacking := dict.fromkeys(_plain(name) for name, keys in used if keys is None):
        blocks.append(f"% hgb has no entry for these, so add their sources yourself: {'; '.join(lacking)}")
    return "\n\n".join(blocks) + "\n"


def _methods(run: Finished) -> Iterator[Used]:
    models, methods = references()["models"], references()["methods"]
    if result := run.result:
        names, ortho = [result["model"], *result["provenance"].get("built_on", ())], "variant" in result
        names += [name for each in result["runs"] for name in each.get("portfolio", {}).get("tried", ())]
        tuned = "tuning" in result
    else:  # a stored row is named after its model, as in rgcn-all-features or rgcn+ortho
        names = [re.split("[-+]", run.name)[0] if run.row["stored"] else run.name.removesuffix(ORTHO)]
        ortho, tuned = run.name.endswith(ORTHO), bool(run.row["trials"])
    yield from ((name, models.get(name)) for name in names)
    yield from (
        (name, methods[name]) for name, used in {"Ortho-GConv": ortho, "Optuna": tuned}.items() if used
    )


def _dataset(run: Finished) -> Used:
    """By content, since a copy may have any name. A set without a known fingerprint goes by its name."""
    origin = run.result["provenance"]["data"] if run.result else "user"
    name = run.result["dataset"] if run.result else run.dataset
    for spec in registry().values():
        if spec.fingerprint == run.fingerprint or (spec.name == name and origin != "user"):
            return spec.name, references()["datasets"][spec.name]
    return name, None


def _bibtex(key: str, entry: dict[str, Any]) -> str:
    fields = entry | {"author": " and ".join(entry["author"]), "title": f"{{{entry['title']}}}"}
    kind = fields.pop("type", "inproceedings")
    lines = (f"  {name} = {{{value}}},\n" for name, value in fields.items())
    return f"@{kind}{{{key},\n{''.join(lines)}}}"


def _plain(text: str) -> str:
    """BibTeX starts an entry at any @, even in a comment."""
    return re.sub(r"[^\w .,:+-]", "_", text)
