"""Commands that look at runs and stop them."""

import time
from typing import get_args

import click

from cronhop_admin.cli import client
from cronhop_admin.cli.output import (
    Columns,
    echo_fields,
    echo_item,
    echo_list,
    json_option,
    list_options,
    printable,
    when,
)
from cronhop_schemas.errors import Unavailable
from cronhop_schemas.states import State

_FOLLOW_SECONDS = 0.3

_run_argument = click.argument("run_id", metavar="ID", type=click.IntRange(1, 2**63 - 1))


@click.group()
def runs() -> None:
    """List runs, read their logs, and kill them."""


@runs.command("list")
@click.option("--app", help="Only this app's.")
@click.option("--job", metavar="APP/NAME", help="Only this job's.")
@click.option("--state", type=click.Choice(get_args(State)), help="Only those in this state.")
@list_options(default_limit=50)
def list_runs(app: str | None, job: str | None, state: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    columns: Columns = {
        "ID": "id",
        "JOB": lambda run: (
            run["job"] + (f" [{run['shard_index'] + 1}/{run['shard_total']}]" if run["shard_total"] > 1 else "")
        ),
        "SCHEDULED": when("scheduled_at"),
        "STATE": "state",
        "ATTEMPT": "attempt",
        "RESULT": lambda run: run["reason"] or run["result"],
    }
    echo_list(client.paged("/runs", limit, app=app, job=job, state=state), as_json, columns, "No runs.")


@runs.command()
@_run_argument
@json_option
def show(run_id: int, as_json: bool) -> None:
    """Show one run, with its whole result."""
    echo_fields(client.get(f"/runs/{run_id}"), as_json)


@runs.command()
@_run_argument
@json_option
def kill(run_id: int, as_json: bool) -> None:
    """Stop a run, or cancel one that has not started. It is not retried."""
    run = client.post(f"/runs/{run_id}/kill")
    echo_item(run, as_json, f"{'cancelled' if run['state'] == 'cancelled' else 'stopping'} run {run_id}")


@runs.command()
@_run_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
def logs(run_id: int, follow: bool) -> None:
    """Print what a run logged."""
    offset = 0
    while True:
        page = client.get(f"/runs/{run_id}/log", offset=offset)
        if page["source"] == "tail":
            click.echo("The log file is out of reach. This is its end, as stored with the result:", err=True)
        click.echo(printable(page["text"]), nl=False)
        offset = page["next_offset"]
        if page["more"]:
            continue
        if follow and not page["ended"]:
            time.sleep(_FOLLOW_SECONDS)
        elif page["source"] == "unreachable":
            raise Unavailable(f"the log of run {run_id} is on an executor that does not answer")
        else:
            return


@runs.command()
@click.option("--job", metavar="APP/NAME", help="Only this job's.")
@click.option("--days", type=int, default=30, show_default=True)
@list_options()
def totals(job: str | None, days: int, limit: int | None, as_json: bool) -> None:
    """Count runs by UTC day and state, including those that retention has removed."""
    found = client.get("/totals", job=job, days=days)["items"][:limit]
    echo_list(found, as_json, {"DAY": "day", "STATE": "state", "RUNS": "total"}, "No runs.")


COMMANDS = [runs]
