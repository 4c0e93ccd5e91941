"""The folder that a run leaves behind."""

import json
import re
from pathlib import Path

from hgb.core.config import Training
from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.result import Result
from hgb.core.spec import ModelSpec
from hgb.datasets import Dataset
from hgb.evaluation import write_predictions
from hgb.runner.saved_model import save_model
from hgb.training.fit import Predictor

_RESULT = "result.json"


class RunFolder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        """Fails now, rather than after training, if the folder cannot be made or is taken."""
        if (path / _RESULT).exists() and not overwrite:
            raise HGBError(f"{path} already holds a run. Choose another folder, or pass --overwrite.")
        if path.is_file():
            raise HGBError(f"{path} is a file, but a run needs a folder.")
        path.mkdir(parents=True, exist_ok=True)
        self.path = path

    def add_seed(
        self, data: Dataset, spec: ModelSpec, config: Training, predict: Predictor, predicted: Array
    ) -> str:
        """Save a seed's model and predictions, and return the name of the prediction file."""
        if predict.seed == 0:
            self._remove_earlier_run(data.name)
        number = predict.seed + 1  # HGB's submissions count from 1
        name = f"{data.name}_{number}.txt"
        write_predictions(self.path / name, data, predicted)
        save_model(self.path / f"model_{number}.safetensors", predict, spec, config, data)
        return name

    def write_result(self, result: Result) -> None:
        draft = self.path / f"{_RESULT}.part"
        draft.write_text(json.dumps(result, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        draft.replace(self.path / _RESULT)

    def _remove_earlier_run(self, dataset: str) -> None:
        """Its extra seeds would pass for this run's. It stays until there is something to replace it."""
        if not (self.path / _RESULT).exists():
            return
        ours = re.compile(rf"{_RESULT}|model_\d+\.safetensors|{re.escape(dataset)}_\d+\.txt")
        for file in self.path.iterdir():
            if ours.fullmatch(file.name):
                file.unlink()
