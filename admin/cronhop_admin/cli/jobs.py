"""Commands that define jobs and act on them."""

from pathlib import Path

import click

from cronhop_admin.cli import client
from cronhop_admin.cli.output import Columns, Item, echo_fields, echo_item, echo_list, json_option, list_options, when
from cronhop_schemas.errors import Invalid

_job_argument = click.argument("job", metavar="APP/NAME")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def apply(file: Path, as_json: bool) -> None:
    """Create or update the jobs in a job file.

    All of them are saved, or none. Jobs that the file does not name are left alone.
    """
    import msgspec

    from cronhop_schemas.jobfile import JobFile

    job_file = JobFile.open(file)
    try:
        applied = client.call("POST", "/apply", msgspec.json.encode({"documents": job_file.documents}))
    except Invalid as error:
        raise (job_file.explain(error.problems) if error.problems[0].path else error) from None
    summary = f"{len(applied['created'])} created, {len(applied['updated'])} updated, {applied['unchanged']} unchanged"
    echo_item(applied, as_json, summary)


@click.group()
def jobs() -> None:
    """List, trigger, pause and resume jobs."""


def _status(job: Item) -> str:
    return job["problem"] or (job["pause_reason"] or "paused" if job["paused"] else "enabled")


@jobs.command("list")
@click.option("--app", help="Only this app's.")
@list_options()
def list_jobs(app: str | None, limit: int | None, as_json: bool) -> None:
    """List jobs by name."""
    columns: Columns = {
        "JOB": "job",
        "HANDLER": "handler",
        "SCHEDULE": "schedule",
        "NEXT FIRE": when("next_fire_at"),
        "STATUS": _status,
    }
    echo_list(client.paged("/jobs", limit, app=app), as_json, columns, "No jobs. Add some with `cronhop apply FILE`.")


@jobs.command()
@_job_argument
@json_option
def show(job: str, as_json: bool) -> None:
    """Show one job."""
    found = client.get(client.job_path(job))
    status = {"status": _status(found), "next_fire_at": found["next_fire_at"]}
    echo_fields(found if as_json else found["definition"] | status, as_json)


@jobs.command()
@_job_argument
@click.option("--params", help="Use these parameters instead of the job's, this once.")
@click.option("--executor", metavar="ID", help="Run it on this executor only.")
@json_option
def trigger(job: str, params: str | None, executor: str | None, as_json: bool) -> None:
    """Fire a job now, even if it is paused."""
    run = client.post(f"{client.job_path(job)}/trigger", params=params, executor=executor)
    echo_item(run, as_json, f"triggered {job} as run {run['id']}")


@jobs.command()
@_job_argument
@json_option
def pause(job: str, as_json: bool) -> None:
    """Stop a job's schedule. Fires that are already due still run."""
    echo_item(client.post(f"{client.job_path(job)}/pause"), as_json, f"paused {job}")


@jobs.command()
@_job_argument
@json_option
def resume(job: str, as_json: bool) -> None:
    """Start a job's schedule again, from its next fire."""
    echo_item(client.post(f"{client.job_path(job)}/resume"), as_json, f"resumed {job}")


@jobs.command()
@_job_argument
@click.option(
    "--from", "start", required=True, metavar="TIME", help="A date or time; in the job's zone unless it says."
)
@click.option("--to", "end", required=True, metavar="TIME", help="The end of the range, which is included.")
@click.option("--again", is_flag=True, help="Also run the fires that have succeeded or are under way.")
@json_option
def backfill(job: str, start: str, end: str, again: bool, as_json: bool) -> None:
    """Run the fires of a past range, oldest first."""
    done = client.post(f"{client.job_path(job)}/backfill", start=start, end=end, again=again)
    left_out = f"; left out {done['left_out']} that succeeded or are under way" if done["left_out"] else ""
    echo_item(done, as_json, f"created {done['created']} runs{left_out}")


@jobs.command()
@_job_argument
@list_options()
def versions(job: str, limit: int | None, as_json: bool) -> None:
    """List the versions of a job's script. --json includes their text."""
    columns: Columns = {
        "VERSION": lambda each: f"{each['version']}{' (current)' if each['current'] else ''}",
        "SAVED": when("created_at"),
        "HANDLER": "handler",
        "LINES": lambda each: len(each["source"].splitlines()),
    }
    echo_list(client.get(f"{client.job_path(job)}/scripts")["items"][:limit], as_json, columns, f"{job} has no script.")


@jobs.command()
@_job_argument
@click.argument("version", type=int)
@json_option
def rollback(job: str, version: int, as_json: bool) -> None:
    """Make an earlier version of a job's script the current one."""
    saved = client.post(f"{client.job_path(job)}/rollback", version=version)
    echo_item(saved, as_json, f"{job} now runs the script of version {version}, as version {saved['version']}")


COMMANDS = [apply, jobs]
