"""Handlers that come with cronhop. Each is off until an executor enables it."""
