"""A model, a dataset and settings, and the result that their runs make."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from hgb.core.config import Training, resolve
from hgb.core.features import feature_inputs
from hgb.core.names import require_name
from hgb.core.problem import Problem
from hgb.core.result import KEEP, REVERSES, Result, make_result
from hgb.core.spec import ModelSpec, config_class
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.load import dataset_path
from hgb.loading import Model, ModelSource, open_model, require_task
from hgb.runner.presets import preset_of, usual_values

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    spec: ModelSpec
    source: ModelSource
    data: Dataset
    config: Training
    data_path: Path | None = None  # unless the dataset has a name that hgb knows
    choices: dict[str, Any] = field(default_factory=dict)  # how validation chose, as the result tells it

    @classmethod
    def of(
        cls,
        model: Model,
        dataset: str | os.PathLike[str] | Dataset,
        settings: Mapping[str, Any],
        label_rate: float | None = None,
    ) -> Self:
        spec, source = open_model(model)
        data = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
        data = data if label_rate is None else data.with_label_rate(label_rate)
        return cls(spec, source, data, configure(spec, data, settings), dataset_path(dataset))

    def result(self, records: Sequence[Mapping[str, Any]], seeds: int, **known: Any) -> Result:
        """From each seed's record. A run names its own provenance only where it differs from the first's."""
        runs, provenance = [], records[0]["provenance"]
        for record in records:
            other = {key: each for key, each in record["provenance"].items() if each != provenance.get(key)}
            runs.append(record["run"] | ({"provenance": other} if other else {}))
        data, config = self.data, self.config.model_dump(mode="json")
        own = {} if self.source.built_in else {"source": self.source.reference}
        return make_result(
            task=data.task,
            dataset=data.name,
            fingerprint=data.fingerprint,
            runs=runs,
            provenance={**data.provenance, **own, **provenance},
            model=self.spec.name,
            variant="ortho" if self.config.ortho else None,
            floor=self.spec.floor or None,
            config=config,
            overrides=self.overrides,
            preset=preset_of(self.spec, data, config) is not None,
            uses_labels=any(record["uses_labels"] for record in records),
            label_rate=data.label_rate if data.label_rate < 1 else None,
            seeds_requested=seeds,
            **self.choices,
            **known,
        )

    @property
    def overrides(self) -> dict[str, Any]:
        """Those of the settings that a command must give, since the preset that they bring does not."""
        settings = self.config.model_dump(mode="json")
        preset = resolve(type(self.config), usual_values(self.spec, self.data, settings))
        usual = preset.model_dump(mode="json")
        return {key: value for key, value in settings.items() if value != usual[key]}


def configure(spec: ModelSpec, data: Dataset, settings: Mapping[str, Any]) -> Training:
    """The model's defaults, changed by its preset for the dataset and then by `settings`."""
    require_task(spec, data.task, data.graph)
    kind, preset = config_class(spec, data.task), usual_values(spec, data, settings)
    config, plain = resolve(kind, preset, settings), resolve(kind, preset)
    feature_inputs(data.graph, config.features)  # fails now, before anything is written
    for name in filter(None, getattr(config, "id_types", "").split(",")):
        require_name("node type in id_types,", name, data.graph.num_nodes)
    changed = [key for key, value in config if key.startswith("ortho_") and value != getattr(plain, key)]
    if changed and not config.ortho:
        log.warning("%s has no effect without --ortho.", changed[0])
    return config


def problem_for(data: Dataset, config: Training, seed: int) -> Problem:
    return data.problem(seed, keep_reverses=getattr(config, REVERSES, None) == KEEP)


def same_graph_as(configs: Iterable[Training]) -> dict[str, str]:
    """The settings that give a floor the graph on which all of these train."""
    return {REVERSES: KEEP} if {getattr(each, REVERSES, None) for each in configs} == {KEEP} else {}
