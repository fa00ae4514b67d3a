"""API tokens. Only a digest is stored; a token has too much entropy to need a slow hash."""

import secrets
from hashlib import sha256

from sqlalchemy import select

from cronhop_admin.store.tables import tokens
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas import names


def create_token(tx: Transaction, name: str) -> str:
    token = f"cronhop_{secrets.token_hex(24)}"
    tx.execute(tokens.insert().values(name=names.check_name(name), digest=_digest(token), created_at=tx.now))
    return token


def is_valid(tx: Transaction, token: str) -> bool:
    return tx.scalar(select(tokens.c.id).where(tokens.c.digest == _digest(token))) is not None


def _digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()
