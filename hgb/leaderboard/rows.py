"""What the site shows of one entry, whatever it is ranked with."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from statistics import fmean, pstdev

from hgb.core.result import AUTO, BALANCE, costs, hand_set, on_gpu
from hgb.core.written_settings import assignment
from hgb.leaderboard.entries import RUN_HERE, Entry, default_name
from hgb.leaderboard.protocol import protocol_of
from hgb.leaderboard.published import Figure, Quote, why_missing
from hgb.leaderboard.titles import TITLES, variant_title

TUNED = " (tuned)"  # how a title ends if the entry was added with --suffix=-tuned


class Row:
    def __init__(self, entry: Entry, metrics: Iterable[str], quoted: Sequence[Quote]) -> None:
        runs, provenance = entry["runs"], entry["provenance"]
        self.entry, self.about = entry, entry["entry"]
        self.model, self.variant = entry.get("model"), entry.get("variant")
        self.floor, self.seeds = entry.get("floor", False), len(runs)
        self.submitter, self.source = self.about.get("submitter"), provenance.get("source")
        self.test, self.valid = (
            _scores([run.get(part, {}) for run in runs], metrics) for part in ("test", "valid")
        )
        self.costs, self.protocol = costs(runs), protocol_of(entry)
        self.search_seconds, self.on_gpu = entry.get("search_seconds"), on_gpu(entry)
        self.hand_set = " ".join(assignment(key, value) for key, value in hand_set(entry).items())
        self.is_explained = "overrides" in entry and not self.hand_set
        self.is_built_in = self.model in TITLES and not self.source
        self.is_as_published = self.is_built_in and self.is_explained and self.about["status"] == RUN_HERE
        self.title = self._title()

        # A user's own model has defaults that its author chose, by a search that hgb never saw.
        trials = entry.get("tuning", {}).get("trials", None if self.source else 0)
        self.trials = trials if self.is_explained else None  # None: someone chose settings, at unknown cost
        self.published, self.why_unpublished = self._published(quoted)
        threads = provenance.get("threads")
        hardware = [provenance.get("device"), threads and f"{threads} thread{'s' * (threads > 1)}"]
        self.hardware = ", ".join(filter(None, [*hardware, f"hgb {provenance['hgb']}"]))

    @property
    def kind(self) -> tuple[str | None, ...]:
        """Equal for the rows of one model."""
        return self.model, self.source, self.variant

    @property
    def had_nothing_to_choose(self) -> bool:
        """Whether it was left to validation and took no training, as a floor in a tuned comparison does."""
        if choice := self.entry.get("input_choice"):
            return self.is_explained and not choice["trainings"]
        return self.is_explained and self.floor and self.entry["overrides"].get(BALANCE) == AUTO

    def _model_title(self) -> str:
        title = TITLES[self.entry["model"]]
        return variant_title(title, self.variant) if self.variant else title

    def _title(self) -> str:
        """A built-in model's proper name, where the entry's begins with hgb's. A team's stays as typed."""
        name = self.about["name"]
        if self.submitter is not None or not self.is_built_in:
            return name
        start, rest = name[: len(usual := default_name(self.entry))], name[len(usual) :]
        if start != usual or rest[:1] not in "-_ ":
            return name
        return self._model_title() + (f" ({rest})" if (rest := rest.strip("-_ ()")) else "")

    def _published(self, quoted: Sequence[Quote]) -> tuple[dict[str, Figure], str]:
        """The figures, and what to say if the one that is looked for is not among them."""
        if self.hand_set:
            return {}, "A paper's figure is not for settings that were changed by hand."
        if not self.is_as_published:
            return {}, "Only a built-in model that was run here is known to be the published one."
        name = default_name(self.entry)
        if quote := next((each for each in quoted if each.model == name), None):
            return quote.figures, "The source gives only other metrics."
        return {}, why_missing(self.entry["dataset"], name)


def arrival(entry: Entry) -> tuple[object, ...]:
    """Orders entries by their content alone, so that a live board and its copy list equal scores alike."""
    about = entry["entry"]
    try:
        time = datetime.fromisoformat(about.get("received", about["date"]))
    except ValueError:
        time = datetime.max
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    scores = [sorted(run["test"].items()) for run in entry["runs"]]
    return time, about.get("id", 0), about["name"], about.get("submitter", ""), scores


def _scores(runs: Sequence[dict[str, float]], metrics: Iterable[str]) -> dict[str, Figure]:
    told = {name: [run[name] for run in runs] for name in metrics if all(name in run for run in runs)}
    return {name: Figure(fmean(each), pstdev(each) if len(runs) > 1 else None) for name, each in told.items()}
