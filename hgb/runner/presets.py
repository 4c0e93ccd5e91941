"""Which of a model's presets and conditional defaults a run gets."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal, get_origin

import numpy as np
from pydantic import TypeAdapter, ValidationError

from hgb.core.config import Training, at_times, resolve
from hgb.core.graph import Graph, Relation
from hgb.core.names import canonical, find_name, require_name
from hgb.core.spec import ModelSpec, conditional_defaults, config_class, preset_key
from hgb.datasets import Dataset
from hgb.datasets.imported import imported_names
from hgb.datasets.registry import DatasetSpec, registry
from hgb.datasets.releases import with_content

Preset = Mapping[str, Any]

# Every model gets these on a registered set, so that its scores compare with published ones.
AS_PUBLISHED: dict[str, Any] = {"protocol": "published", "most_batches": 0}
MOST_IDS, FEWEST_EDGES = 250_000, 2  # of a type whose nodes get a vector each, and of its mean node


def preset_of(spec: ModelSpec, data: Dataset, settings: Preset | None = None) -> Preset | None:
    """The dataset's preset, followed by those whose conditions hold with these `settings`.

    A registered set's presets go with its content. Any other set's go with its name, and take their place.
    """
    kind, by_dataset = config_class(spec, data.task), presets_by_dataset(spec, data.name)
    found = None if find_name(data.name, registry()) else by_dataset.get(canonical(data.name))
    if (published := official(data)) and not found:
        found = [
            (conditions, _in_own_names(each, kind, published, data.graph))
            for conditions, each in by_dataset.get(canonical(published.name), ())
        ]
    always = [each for conditions, each in found or () if not conditions]
    start = [_protocol(kind, data), *always]
    applied = always + [
        each for conditions, each in found or () if conditions and _hold(conditions, kind, start, settings)
    ]
    return {key: value for each in applied for key, value in each.items()} if applied else None


def usual_values(spec: ModelSpec, data: Dataset, settings: Preset) -> dict[str, Any]:
    """All that a run with these `settings` gets unasked, besides the plain defaults."""
    return _with_defaults(spec, data, preset_of(spec, data, settings) or {}, settings)


def values_that_follow(spec: ModelSpec, data: Dataset, start: Preset, chosen: Preset) -> dict[str, Any]:
    """What else changes when a search goes from the settings `start` to its choice.

    The choice brings its defaults, and ends a preset whose condition it breaks. It brings no further preset,
    since those may come from a search of their own.
    """
    began, now = (preset_of(spec, data, each) or {} for each in (start, {**start, **chosen}))
    before = _with_defaults(spec, data, began, start)
    after = _with_defaults(spec, data, {key: began[key] for key in began if key in now}, {**start, **chosen})
    fields = config_class(spec, data.task).model_fields
    changed = (key for key in before | after if before.get(key) != after.get(key))
    return {key: after.get(key, fields[key].get_default(call_default_factory=True)) for key in changed}


def _with_defaults(spec: ModelSpec, data: Dataset, preset: Preset, settings: Preset) -> dict[str, Any]:
    kind, values = config_class(spec, data.task), dict[str, Any]()
    preset = {**_protocol(kind, data), **preset}
    for key, defaults in conditional_defaults(spec, data.task).items():
        conditions = preset_key(key)[1]
        if conditions.keys() <= kind.model_fields.keys() and _hold(conditions, kind, [preset], settings):
            values |= defaults
    return {**values, **preset}


def official(data: Dataset) -> DatasetSpec | None:
    """The registered set whose content this is."""
    return registry()[data.official_name] if data.official_name else with_content(data.fingerprint)


def _protocol(kind: type[Training], data: Dataset) -> Preset:
    values: dict[str, Any] = {"id_types": ",".join(_types_with_ids(data))}
    if data.graph.timeline:  # no paper has settings for these
        values |= at_times(kind)
    elif official(data):
        values = AS_PUBLISHED
    return {key: value for key, value in values.items() if key in kind.model_fields}


def _types_with_ids(data: Dataset) -> list[str]:
    """A few weak columns would otherwise make all the nodes of a type look alike to their neighbours.

    The nodes that have the labels are left out, since a vector of their own could only memorise those.
    """
    task, graph = data.task, data.graph
    labelled: Collection[str] = () if task.edges_of(data.labelled.take(np.arange(1))) else task.embedded_types
    labelled = [*labelled, *(graph.timeline.nodes if graph.timeline else ())]  # the later ones never train
    ends = Counter[str]()
    for relation, edges in graph.edges.items():
        ends.update({relation.head: edges.shape[1], relation.tail: edges.shape[1]})
    return [
        name
        for name, count in graph.num_nodes.items()
        if task.transductive and graph.features[name] is not None and name not in labelled
        if count <= min(MOST_IDS, ends[name] / FEWEST_EDGES)
    ]


def presets_by_dataset(spec: ModelSpec, *folders: str) -> dict[str, list[tuple[Preset, Preset]]]:
    """By canonical name, each preset after its conditions.

    A name must be that of a registered or imported set, or of one of the `folders`.
    """
    known, what = [*registry(), *imported_names(), *folders], f"dataset in the presets of {spec.name},"
    found: dict[str, list[tuple[Preset, Preset]]] = {}
    for key, preset in spec.presets.items():
        name, conditions = preset_key(key)
        found.setdefault(canonical(require_name(what, name, known)), []).append((conditions, preset))
    return found


def _hold(conditions: Preset, kind: type[Training], presets: list[Preset], settings: Preset | None) -> bool:
    """`8` equals `"8"`, and a default meets a condition too."""
    stated = {key: value for each in (*presets, settings or {}) for key, value in each.items()}
    given = {require_name("setting", key, kind.model_fields): value for key, value in stated.items()}
    wanted = resolve(kind, *presets, conditions)
    return all(_typed(kind, key, given) == getattr(wanted, key) for key in conditions)


def _typed(kind: type[Training], key: str, values: Preset) -> Any:
    """One setting alone, since the others may fit only once the condition has brought its values."""
    field = kind.model_fields[key]
    value = values.get(key, field.get_default(call_default_factory=True))
    with suppress(ValidationError):  # `resolve` will say what is wrong
        return TypeAdapter(field.rebuild_annotation(), config=kind.model_config).validate_python(value)
    return value


def _in_own_names(preset: Preset, kind: type[Training], official: DatasetSpec, graph: Graph) -> Preset:
    """An imported copy has the official node types and relations in the same order, under any names."""
    relations = [Relation(*text.split("-")).name for text in official.relations]
    names: dict[str, str] = {}
    for name, own in zip(relations, graph.edges, strict=False):
        if relations.count(name) == 1:  # a meta-path names only those that tell two relations apart
            names |= {name: own.name, f"rev_{name}": f"rev_{own.name}"}
    names |= zip(official.node_types, graph.num_nodes, strict=False)

    def renamed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {renamed(key): each for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [renamed(each) for each in value]
        if isinstance(value, str):
            return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), value)
        return value

    # Not among fixed choices: the `paper` of `ortho_form` is no node type.
    fixed = {key for key, field in kind.model_fields.items() if get_origin(field.annotation) is Literal}
    return {key: value if key in fixed else renamed(value) for key, value in preset.items()}
