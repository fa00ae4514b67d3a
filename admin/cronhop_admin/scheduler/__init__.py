"""Takes each fire from its schedule to its result. To follow one run, read in this order:

planner → dispatcher (routing) → grants (admission) → results (endings), with registry and monitor keeping watch.

These are functions of one transaction and a batch. `engine` is the only place that gives them threads.
"""
