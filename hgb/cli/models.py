"""`hgb models`"""

import json
from collections.abc import Mapping
from typing import Any

import click
from tabulate import tabulate

from hgb.cli.options import stdout_kept_clear


@click.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def models(name: str | None, as_json: bool) -> None:
    """List the models, or show the settings, search space and presets of model NAME."""
    from hgb.core.plugins import plugins
    from hgb.core.spec import conditional_defaults, preset_key
    from hgb.core.written_settings import assignment
    from hgb.loading import GROUP, find_model, model_names, name_clash, task_configs
    from hgb.tasks import find_task

    with stdout_kept_clear():
        specs = [find_model(each) for each in ([name] if name else model_names())]
    # A plug-in is loaded only when it is named, so a broken one cannot spoil the list.
    offered = [
        (each.name, name_clash(each) or f"Plug-in from {each.package}") for each in plugins(GROUP) if not name
    ]
    if as_json:
        described: list[dict[str, Any]] = []
        for spec in specs:
            configs = task_configs(spec)
            tasks = {task: config().model_dump(mode="json") for task, config in configs.items()}
            settings = {"tasks": tasks, "presets": spec.presets, "space": _space(spec.space, configs)}
            described.append({"name": spec.name, "summary": spec.summary, **settings})
        described += [
            {"name": plugin, "summary": note, "tasks": {}, "presets": {}, "space": {}, "plugin": True}
            for plugin, note in offered
        ]
        click.echo(json.dumps(described, indent=2, default=str))
    elif name:
        spec, configs = specs[0], task_configs(specs[0])
        click.echo(f"{spec.name}: {spec.summary}")
        for task, config in configs.items():
            rows = [
                (key, json.dumps(f.get_default(call_default_factory=True), default=str), f.description)
                for key, f in config.model_fields.items()
            ]
            table = tabulate(rows, ["setting", "default", "meaning"], disable_numparse=True)
            click.echo(f"\n{task}\n{table}")
            for key, values in conditional_defaults(spec, find_task(task)).items():
                if values and preset_key(key)[1].keys() <= config.model_fields.keys():
                    click.echo(f"  {key}: " + " ".join(assignment(*each) for each in values.items()))
        if spec.space:
            click.echo("\nsearch space")
        for key, values in _space(spec.space, configs).items():
            click.echo(f"  {key}: {values if isinstance(values, str) else ', '.join(map(str, values))}")
        if spec.presets:
            click.echo("\npresets")
        for dataset, preset in spec.presets.items():
            click.echo(f"  {dataset}: " + " ".join(assignment(*each) for each in preset.items()))
    else:
        listed = [(spec.name, ", ".join(spec.configs), spec.summary) for spec in specs]
        listed += [(plugin, "", note) for plugin, note in offered]
        click.echo(tabulate(listed, ["model", "tasks", "what it is"]))
        click.echo("\n`hgb models NAME` shows a model's settings.")


def _space(space: Mapping[str, Any], configs: Mapping[str, Any]) -> dict[str, Any]:
    known = [key for key in space if any(key in config.model_fields for config in configs.values())]
    return {key: "depends on the dataset" if callable(space[key]) else space[key] for key in known}
