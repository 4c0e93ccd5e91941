"""info.dat: names for the ids. It has no fixed schema, so whatever it does not give gets a plain name."""

import json
import logging
import re
from collections import Counter
from collections.abc import Mapping
from typing import IO, Any

from hgb.core.graph import Relation

logger = logging.getLogger(__name__)

MAX_INFO_BYTES = 2**24


def read_info(stream: IO[bytes], file: str) -> Any:
    try:
        return json.loads(stream.read(MAX_INFO_BYTES).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        logger.info("%s is not JSON in UTF-8 (%s), so its names are not used.", file, error)
        return None


def type_names(info: Any, count: int) -> list[str]:
    given = _section(info, "node.dat", "node type")
    names = ["_".join(_words(given.get(str(i)))) or f"type{i}" for i in range(count)]
    return names if len(set(names)) == count else [f"type{i}" for i in range(count)]


def relation_names(info: Any, ends: Mapping[int, tuple[str, str]]) -> list[Relation]:
    """Given each relation id's head and tail type. `paper-cite-paper` is named cite, `paper-author` to."""
    given = _section(info, "link.dat", "link type")
    named = {}
    for relation_id, (head, tail) in ends.items():
        meaning = "_".join(_words(_child(given, str(relation_id)).get("meaning")))
        verb = f"_{meaning}_".removeprefix(f"_{head}_").strip("_")
        verb = f"_{verb}_".removesuffix(f"_{tail}_").strip("_")
        named[relation_id] = Relation(head, (verb or "to") if meaning else f"relation{relation_id}", tail)
    clashing = {(r.head, r.tail) for r, uses in Counter(named.values()).items() if uses > 1}
    return [r._replace(name=f"relation{i}") if ends[i] in clashing else r for i, r in named.items()]


def class_names(info: Any, type_id: int) -> dict[int, str]:
    """The classes that the file declares for a node type, by id."""
    given = _child(_section(info, "label.dat", "node type"), str(type_id))
    return {int(key): str(name) for key, name in given.items() if re.fullmatch("[0-9]{1,18}", key)}


def _section(info: Any, file: str, heading: str) -> dict[str, Any]:
    # HGB's node classification sets put the ids under a heading; its link prediction sets do not.
    section = _child(info, file)
    return _child(section, heading) or section


def _child(parent: Any, key: str) -> dict[str, Any]:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}


def _words(name: Any) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold()) if isinstance(name, str) else []
