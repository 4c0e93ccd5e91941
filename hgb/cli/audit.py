"""`hgb datasets audit`."""

import json

import click


@click.command()
@click.argument("dataset", metavar="D")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option("--card", is_flag=True, help="Print the dataset's card, in Markdown.")
@click.option("--registry-only", is_flag=True, help="Describe a registered set without its files: no checks.")
def audit(dataset: str, as_json: bool, card: bool, registry_only: bool) -> None:
    """Check a dataset for leaks and faults.

    The exit status is 0 whenever the audit ran, whatever it found.
    """
    if as_json and card:
        raise click.UsageError("Give --json or --card, not both.")
    from dataclasses import asdict

    from hgb.evaluation.audit import as_card, as_text, audit_dataset, describe_registered

    report = describe_registered(dataset) if registry_only else audit_dataset(dataset)
    if as_json:
        click.echo(json.dumps(asdict(report), indent=2, allow_nan=False))
    else:
        click.echo(as_card(report) if card else as_text(report))
