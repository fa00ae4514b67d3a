"""The database, which is the only truth. Locks are taken in one order: named locks, executors, jobs, runs."""
