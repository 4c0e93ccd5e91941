"""What a run was given and allowed, which every row of a table or a board shows."""

from typing import NamedTuple

from hgb.core.result import AUTO, BALANCE, Result, keeps_reverses

VALIDATION, PRESET, DEFAULT, USER = "validation", "preset", "default", "user"
UNKNOWN = "unknown"


class Protocol(NamedTuple):
    """None is unknown, as for loose predictions or a result that is older than the fact."""

    inputs: str | None = None  # the setting `features`
    inputs_by: str | None = None  # what chose them
    uses_labels: bool | None = None
    trials: int | None = None
    trainings: int | None = None  # on validation, for the inputs and the search together
    swept: bool = False  # one of several rows that try values of a setting
    thresholds: bool = False  # chosen on validation, on a set whose published protocol has fixed ones
    reverses: bool = False  # the graph kept any edges between the two nodes of a test pair

    @property
    def inputs_text(self) -> str:
        return f"{self.inputs} ({self.inputs_by or UNKNOWN})" if self.inputs else UNKNOWN

    @property
    def labels_text(self) -> str:
        return {True: "yes", False: "no", None: UNKNOWN}[self.uses_labels]

    def same_as(self, other: "Protocol") -> bool | None:
        """None if the two agree, but leave something unknown."""
        if self.text != other.text:
            return False
        return None if None in (self.inputs_by, self.uses_labels, self.trials) else True

    @property
    def text(self) -> str:
        """Rows are under different protocols if this differs."""
        inputs = {
            VALIDATION: "inputs chosen on validation",
            PRESET: "the preset's inputs",
            DEFAULT: "the model's default inputs",
            USER: f"inputs fixed to {self.inputs}",
        }.get(self.inputs_by or "", "inputs chosen in an unknown way" if self.inputs else "unknown inputs")
        if self.thresholds and self.inputs_by == VALIDATION:
            inputs = "inputs and thresholds chosen on validation"
        elif self.thresholds:
            inputs += ", thresholds chosen on validation"
        labels = {True: "labels as input", False: "no labels as input", None: "unknown use of labels"}
        budget = {None: "unknown tuning", 0: "no tuning", 1: "1 trial"}.get(self.trials)
        budget = budget or f"{self.trials} trials"
        if self.swept:
            budget = "one row of a sweep" + f" with {budget}" * bool(self.trials)
        graph = ", edges between test pairs not hidden" * self.reverses
        return f"{inputs}, {labels[self.uses_labels]}, {budget}{graph}"


def protocol_of(result: Result) -> Protocol:
    config, uses_labels = result.get("config", {}), result.get("uses_labels")
    inputs = config.get("features")
    if "overrides" not in result:  # not trained by hgb
        return Protocol(uses_labels=uses_labels)
    tuning, choice = result.get("tuning", {}), result.get("input_choice", {})
    by: str | None
    if (choice and (choice["trainings"] or not result.get("floor"))) or "features" in tuning.get(
        "chosen", ()
    ):
        by = VALIDATION
    elif result.get("inputs_fixed") or "features" in result["overrides"]:
        by = USER
    else:
        by = None if "preset" not in result else PRESET if result["preset"] else DEFAULT
    trials = tuning.get("trials", 0)
    trainings = tuning.get("trainings", trials) + choice.get("trainings", 0)
    if inputs is None:
        return Protocol(None, None, uses_labels, trials, trainings)
    thresholds = (config.get("protocol"), config.get(BALANCE)) == ("published", AUTO)
    swept, reverses = "sweep" in result, keeps_reverses(config)
    return Protocol(str(inputs), by, uses_labels, trials, trainings, swept, thresholds, reverses)
