"""Has the runs that succeed go to the end of `runs_by_turn`, and not each to a page of its own job's."""

from alembic import op
from sqlalchemy import inspect

revision = "0006"
down_revision = "0005"

_ADD = "ADD COLUMN line INTEGER GENERATED ALWAYS AS (CASE WHEN state <> 'succeeded' THEN job_id END)"


def upgrade() -> None:
    connection = op.get_bind()
    if any(column["name"] == "line" for column in inspect(connection).get_columns("runs")):
        return
    if connection.dialect.name == "sqlite":
        op.execute(f"ALTER TABLE runs {_ADD}")
        op.drop_index("runs_by_turn")
        op.create_index("runs_by_turn", "runs", ["state", "line", "turn"])
        return
    index = "DROP INDEX runs_by_turn, ADD INDEX runs_by_turn (state, line, turn) COMMENT 'MERGE_THRESHOLD=1'"
    op.execute(f"ALTER TABLE runs {_ADD} STORED, {index}")
