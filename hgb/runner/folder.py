"""The folder that a run leaves behind."""

import json
import logging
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

logger = logging.getLogger(__name__)

_RESULT = "result.json"


class RunFolder:
    def __init__(self, path: Path, dataset: str, overwrite: bool) -> None:
        """Fails now, rather than after training, if the folder cannot be made or is taken."""
        if path.is_file():
            raise HGBError(f"{path} is a file, but a run needs a folder.")
        path.mkdir(parents=True, exist_ok=True)
        self.path, self.ours = (
            path,
            re.compile(rf"{_RESULT}|model_\d+\.safetensors|{re.escape(dataset)}_\d+\.txt", re.IGNORECASE),
        )
        if not overwrite and (taken := self._earlier_files()):
            raise HGBError(
                f"{path} already holds a run's {taken[0].name}. Choose another folder, or pass --overwrite."
            )
        logger.info("Saving each seed in %s", path)

    def add_seed(
        self, data: Dataset, spec: ModelSpec, config: Training, predict: Predictor, predicted: Array
    ) -> str:
        """Save a seed's model and predictions, and return the name of the prediction file."""
        if predict.seed == 0:
            # Their extra seeds would pass for this run's. They stay until there is something to replace them.
            for file in self._earlier_files():
                file.unlink()
        number = predict.seed + 1  # HGB's submissions count from 1
        name = f"{data.name}_{number}.txt"
        write_predictions(self.path / name, data, predicted)
        save_model(self.path / f"model_{number}.safetensors", predict, spec, config, data)
        return name

    def write_result(self, result: Result) -> None:
        draft = self.path / f"{_RESULT}.part"
        draft.write_text(json.dumps(result, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        draft.replace(self.path / _RESULT)

    def _earlier_files(self) -> list[Path]:
        return sorted(file for file in self.path.iterdir() if self.ours.fullmatch(file.name))
