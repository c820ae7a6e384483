"""The seeded fault test: two sites keep one table in step while everything around them fails.

The seed fixes the faults, their order and the writers' random numbers, but not the timing.
"""

from .brokers import Broker
from .trial import SHORT, SOAK, Plan, Result, Trial

__all__ = ["Broker", "Plan", "Result", "SHORT", "SOAK", "Trial"]
