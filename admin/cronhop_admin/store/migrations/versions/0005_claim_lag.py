"""Notes how late each executor's last claim was decided, and gives runs that are on offer a wait of their own."""

from alembic import op
from sqlalchemy import BigInteger, Column, inspect

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    present = {column["name"] for column in inspect(op.get_bind()).get_columns("executors")}
    for name in ("claimed_at", "claim_lag"):
        if name not in present:
            op.add_column("executors", Column(name, BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE runs SET wait = 'claim' WHERE wait = 'time' AND executor IS NOT NULL")
