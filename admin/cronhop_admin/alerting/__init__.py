"""Tells people what is wrong.

The scheduler raises alerts for events (`raising`), and `watch` raises them for conditions that last. `announcing` turns
changes into notices for each channel, and `postman` delivers those through apprise (`sending`).
"""
