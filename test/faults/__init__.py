"""The seeded fault test: two sites keep one table in step while everything around them fails.

The seed fixes the faults, their order and the writers' random numbers, but not the timing.
"""

from .trial import SHORT, SOAK, Plan, Result, Trial

__all__ = ["Plan", "Result", "SHORT", "SOAK", "Trial"]
