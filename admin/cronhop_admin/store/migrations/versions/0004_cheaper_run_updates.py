"""Spares InnoDB from repacking pages as runs grow, and from merging index pages that are about to be empty anyway."""

from alembic import op
from sqlalchemy import inspect

revision = "0004"
down_revision = "0003"

_SPARE = "CASE WHEN state = 'pending' THEN '............' WHEN state = 'running' AND wait IS NULL THEN '..........' END"


def _unmerged(index: str, columns: str) -> str:
    return f"DROP INDEX {index}, ADD INDEX {index} ({columns}) COMMENT 'MERGE_THRESHOLD=1'"


def upgrade() -> None:
    connection = op.get_bind()
    if any(column["name"] == "spare" for column in inspect(connection).get_columns("runs")):
        return
    add_spare = f"ADD COLUMN spare VARCHAR(12) GENERATED ALWAYS AS ({_SPARE})"
    if connection.dialect.name == "sqlite":
        op.execute(f"ALTER TABLE runs {add_spare}")
        return
    op.execute(f"ALTER TABLE jobs {_unmerged('jobs_by_next_fire', 'next_fire_at')}")
    by_turn, by_wait = _unmerged("runs_by_turn", "state, job_id, turn"), _unmerged("runs_by_wait", "wait, wake_at")
    op.execute(f"ALTER TABLE runs {add_spare} STORED, {by_turn}, {by_wait}")
