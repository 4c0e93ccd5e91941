import csv
import io
import json

import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import hgb
from hgb.comparison import formats, plot
from hgb.comparison.description import Layout
from hgb.comparison.outcomes import Outcome
from hgb.comparison.table import Block, make_table
from tests.comparison.made_up import FAIR, row, table_of

NAME = r"=a|b_ \input{x} $^& 5% <i>"
PROSE = ["table.txt", "table.md", "table.tex", "details.tex"]


@pytest.fixture
def table():
    rows = [
        row("floor", 0.30, 0.31, 0.32, floor=True, protocol=FAIR._replace(uses_labels=True)),
        Outcome("broken", status="crashed", error=f"two\nlines {NAME}"),
        row(NAME, 0.90, 0.94, 0.89, settings={"lr": 0.5}),
        row("best", 0.91, 0.92, 0.93),
    ]
    return table_of(rows)


@pytest.fixture
def figures(monkeypatch):
    """What would have been saved."""
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    return drawn


def csv_rows(table):
    return list(csv.DictReader(io.StringIO(formats.as_csv(table))))


@pytest.mark.parametrize(
    ("file", "best", "level"),
    [
        ("table.txt", "92.00 ± 0.82 *", "91.00 ± 2.16 ="),
        ("table.md", "**92.00 ± 0.82**", "91.00 ± 2.16 †"),
        ("details.tex", r"\textbf{92.00 $\pm$ 0.82}", r"91.00 $\pm$ 2.16$^\dagger$"),
    ],
)
def test_the_best_alone_is_bold_and_level_has_its_own_mark(table, file, best, level):
    text = formats.FILES[file](table)
    assert (text.count(best), text.count(level)) == (2, 2)
    assert best.replace("92.00", "31.00") not in text
    assert level.replace("91.00", "31.00").replace("2.16", "0.82") not in text
    shown = ["31.00", "89.52 to 94.48", "crashed", "synthetic data", "lr=0.5", "all (validation)"]
    assert all(each in text for each in shown)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"inputs": "none", "inputs_by": "preset"}, "The preset's inputs, no labels as input, no tuning."),
        ({"inputs": "none", "inputs_by": "user"}, "Inputs fixed to none, no labels as input, no tuning."),
        ({"uses_labels": True}, "Inputs chosen on validation, labels as input, no tuning."),
        ({"trials": 16}, "Inputs chosen on validation, no labels as input, 16 trials."),
    ],
)
def test_every_format_says_where_protocols_differ(other, said, figures):
    table = table_of([row("a", 0.9, 0.91), row("b", 0.8, 0.81, protocol=FAIR._replace(**other))], base="a")
    plot.plot_cost(table)
    for text in [*(formats.FILES[file](table) for file in PROSE), figures[0].texts[0].get_text()]:
        assert "protocols differ" in text
        assert f"(b) {said}" in text
    assert r"b\textsuperscript{b} & " in formats.FILES["table.tex"](table)
    assert "b (b) " in formats.as_text(table)
    last = csv_rows(table)[-1]
    assert (last["same_protocol"], last["difference_same_protocol"]) == ("False", "False")
    assert json.loads(formats.FILES["table.json"](table))["datasets"][0]["mixed_protocols"]


def test_one_protocol_with_its_own_choices_and_floors_raises_no_alarm(table):
    chosen = table_of([row("a", 0.9, 0.91), row("b", 0.8, 0.81, protocol=FAIR._replace(inputs="none"))])
    assert not any("differ" in formats.FILES[file](each) for file in PROSE for each in (table, chosen))
    assert "Inputs on demo: all for a; else none." in formats.FILES["table.tex"](chosen)
    assert "Set by hand, lr=0.5 on demo: =a" in formats.FILES["table.tex"](table)


@pytest.mark.parametrize("file", PROSE)
def test_the_papers_table_has_the_caveats_of_the_detailed_one(file):
    cut_short = row("c", 0.5, 0.6, 0.7)
    for run in cut_short.runs:
        run |= {"epochs": 10, "best_epoch": 10}
    rows = [row("a", 0.9, 0.91, stored=True), row("b", 0.8), cut_short]
    rows.append(row("d", 0.7, 0.8, 0.7, protocol=FAIR._replace(swept=True)))
    text = formats.FILES[file](table_of(rows, base="a", caption="Mine."))
    said = [
        "2 seeds on demo: a.",
        "no interval and no test on demo: b.",
        "Still improving in the last epoch on demo: c.",
        "Stored runs from a leaderboard: a.",
        "no labels as input, one row of a sweep.",
        "interval is not corrected",
        "deviation over",
    ]
    assert [each for each in said if each not in text] == []


def test_two_unknown_protocols_are_not_called_the_same():
    table = table_of([row(name, 0.8, 0.81, protocol=FAIR._replace(uses_labels=None)) for name in "ab"])
    assert {each["same_protocol"] for each in csv_rows(table)} == {""}
    assert all("What is unknown may differ" in formats.FILES[file](table) for file in PROSE)


def test_a_difference_is_the_row_less_the_base():
    rows = [row("full", 0.91, 0.92, 0.93), row("less", 0.81, 0.82, 0.83), row("once", 0.95)]
    table = table_of(rows, base="FULL")
    assert (
        "-10.00      -12.27 to -7.73  <0.001" in formats.as_text(table).partition("difference from full")[2]
    )
    assert r"$-$10.00 {\scriptsize[$-$12.27, $-$7.73]}" in formats.FILES["table.tex"](table)
    once = csv_rows(table)[0]
    assert (float(once["difference"]), once["difference_low"]) == (pytest.approx(0.03), "")


def test_names_stay_text_in_markdown(table):
    lines = [line for line in formats.as_markdown(table).splitlines() if line.startswith("|")]
    assert len({line.replace(r"\|", "").count("|") for line in lines}) == 1
    assert r"=a\|b\_ \\input{x} \$^\& 5% \<i\>" in lines[3]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("__init__", r"\_\_init\_\_"),
        ("(___a) b__c", r"(\_\_\_a) b__c"),
        ("- a", r"\- a"),
        ("    12) a", r"12\) a"),
        ("www.a.b http://c :tada:", r"www\.a.b http\://c \:tada:"),
        ("@me a@b.c", r"\@me a\@b.c"),
        ("simple_hgn+ortho recall@20 -1.5", "simple_hgn+ortho recall@20 -1.5"),
    ],
)
def test_a_name_starts_no_markup_in_a_cell_or_a_note(table, name, written):
    table["datasets"][0]["rows"][-1]["model"] = name
    text = formats.as_markdown(table)
    assert f"\n| {written} " in text
    assert f"\n- {written} on demo, crashed" in text


def test_the_csv_has_fractions_and_no_formula(table):
    rows = csv_rows(table)[::2]
    assert [row["model"] for row in rows] == ["best", f"'{NAME}", "floor", "broken"]
    assert float(rows[0]["mean"]) == pytest.approx(0.92)
    assert [row["bold"] + row["level"] for row in rows] == ["TrueFalse", "FalseTrue", "FalseFalse", ""]
    assert (rows[-1]["status"], rows[-1]["mean"]) == ("crashed", "")


def test_the_plot_takes_any_name_and_missing_costs(table):
    table |= {"math": True, "titles": {"best": r"$\nonsense$"}}
    table["datasets"][0]["rows"][0]["title"] = r"$\nonsense$"
    pictures = {name: draw(table) for name, draw in plot.FILES.items()}
    assert imread(io.BytesIO(pictures.pop("cost.png"))).std() > 0
    assert set(pictures.values()) == {None}


def test_many_models_get_an_axis_without_the_rows_far_behind(figures):
    models = [row(f"m{at}", 0.9 + at / 200, 0.901 + at / 200) for at in range(6)]
    floors = [row("guess", 0.2, 0.21, floor=True), row("linear", 0.91, 0.911, floor=True)]
    for rows in ([*models, *floors], [*models[:2], *floors]):
        plot.plot_cost(table_of(rows))
    assert [each.axes[0].get_ylim()[0] > 80 for each in figures] == [True, False]
    names = [each.get_text() for each in figures[0].axes[1].get_legend().texts]
    assert [name for name in names if "off the axis" in name] == [" guess (floor): 20.50, off the axis"]


def test_the_papers_notes_claim_no_more_than_they_know():
    best, far, wild = (
        row("best", 0.9, 0.901, 0.902),
        row("far", 0.6, 0.601, 0.602),
        row("wild", 0.1, 0.9, 0.5),
    )
    floor = row("floor", 0.3, 0.301, 0.302, floor=True)
    plain, full = (formats.FILES["table.tex"](table_of(x)) for x in ([best, far], [best, far, wild, floor]))
    assert all(each in full and each not in plain for each in ("Not every row without", "floors apart"))


def test_sweeps_and_label_rates_are_plotted_and_chosen_on_validation(figures):
    def swept(layers, test, valid):
        return row(f"gcn layers={layers}", test, valid=valid, sweep={"of": "gcn", "at": {"layers": layers}})

    data = hgb.load_dataset("demo")
    few, whole = [swept(4, 0.2, 0.3), swept(2, 0.3, 0.4)], [swept(4, 0.9, 0.5), swept(2, 0.8, 0.6)]
    table = make_table(Layout(), [Block(data.with_label_rate(0.1), few), Block(data, whole)])
    plot.plot_sweeps(table)
    plot.plot_label_rates(table)
    lines = [[each[0].get_xydata().tolist() for a in f.axes for each in a.containers] for f in figures]
    assert lines[0] == [[[2, 40], [4, 30]], [[2, 60], [4, 50]]]
    assert lines[1] == [[[10, 30], [100, 50]], [[10, 40], [100, 60]]]
    assert "On demo, validation prefers gcn layers=2." in formats.as_text(table)
    assert table["ranks"] is None  # two rates of one set are not two datasets


def test_ranks_follow_each_metrics_direction_among_the_rows_that_all_datasets_have(figures):
    classes = [row("a", 0.9), row("b", 0.8), row("here only", 0.95), row("low", 0.1, floor=True)]
    errors = [
        row(name, error, metrics=["mae"], floor=name == "low")
        for name, error in [("a", 1), ("b", 2), ("low", 9)]
    ]
    table = make_table(
        Layout(), [Block(hgb.load_dataset("demo"), classes), Block(hgb.load_dataset("demo-values"), errors)]
    )
    assert [(each["model"], each["mean_rank"]) for each in table["ranks"]["rows"]] == [("a", 1), ("b", 2)]
    plot.plot_ranks(table)
    (axes,) = figures[0].axes
    assert [list(line.get_xdata()) for line in axes.lines if line.get_linewidth() > 1] == [[1, 2]]
    assert "critical difference 1.39" in axes.get_title()


def test_a_table_is_ranked_by_the_first_metric_that_all_rows_have_and_says_so():
    whole, pairs_only = ("ndcg@20", "recall@20", "roc_auc", "mrr"), ("roc_auc", "mrr")
    rows = [row("new", 0.5, 0.6, metrics=whole), row("old", 0.8, 0.9, metrics=pairs_only)]
    alone, mixed = (table_of(each, "demo-links") for each in (rows[:1], rows))
    assert [table["datasets"][0]["metrics"][0] for table in (alone, mixed)] == ["ndcg@20", "roc_auc"]
    assert "demo-links is ranked by ROC-AUC, as these lack NDCG@20: old." in formats.as_text(mixed)
    assert "is ranked by" not in formats.as_text(alone)


def test_a_gpus_costs_are_marked_and_share_no_axis_with_a_cpus(figures):
    table = table_of([row("a", 0.9, 0.91, on_gpu=True), row("b", 0.8, 0.81), row("c", 0.7, 0.71)])
    assert [formats.FILES[file](table).count("2.0 (GPU)") for file in ("table.txt", "details.tex")] == [1, 1]
    assert {each["model"] for each in csv_rows(table) if each["on_gpu"] == "True"} == {"a"}
    plot.plot_cost(table)
    times, memory = figures[0].axes
    assert [each.lines[0].get_xdata()[0] == 2 for each in times.containers] == [False, True, True]
    assert memory.get_legend().texts[0].get_text() == " a: not timed on a CPU"
