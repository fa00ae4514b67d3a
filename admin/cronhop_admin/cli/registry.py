"""Commands that show apps and their executors."""

import click

from cronhop_admin.cli import client
from cronhop_admin.cli.output import Columns, echo_list, list_options, when


@click.group()
def apps() -> None:
    """List apps."""


@apps.command("list")
@list_options()
def list_apps(limit: int | None, as_json: bool) -> None:
    """List apps, with the number of malformed messages that came from each."""
    columns = {"APP": "name", "JOBS": "jobs", "EXECUTORS": "executors", "BAD MESSAGES": "bad_messages"}
    echo_list(client.paged("/apps", limit), as_json, columns, "No apps. Applying a job file creates its app.")


@click.group()
def executors() -> None:
    """List executors."""


@executors.command("list")
@click.option("--app", help="Only this app's.")
@click.option("--all", "everyone", is_flag=True, help="Include those that are unreachable or gone.")
@list_options()
def list_executors(app: str | None, everyone: bool, limit: int | None, as_json: bool) -> None:
    """List the executors that are online."""
    columns: Columns = {
        "ID": "id",
        "APP": "app",
        "STATE": "state",
        "LOAD": lambda each: f"{each['running']}/{each['slots']}",
        "HEARTBEAT": when("last_heartbeat"),
        "HANDLERS": lambda each: ", ".join(each["handlers"]),
    }
    echo_list(client.paged("/executors", limit, app=app, all=everyone), as_json, columns, "No executors are online.")


COMMANDS = [apps, executors]
