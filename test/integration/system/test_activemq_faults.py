"""A brief run of the seeded fault test on two ActiveMQ brokers."""

import contextlib
import dataclasses
import os

import pytest

from faults import SHORT, Trial
from harness.activemq import ActiveMQ

# The faults that a transport meets. Those of the server alone are the same on any broker.
PLAN = dataclasses.replace(SHORT, changes=5000, faults={
    "kill_publisher": 1, "kill_applier": 1, "kill_broker": 1, "freeze_broker": 1,
    "cut_connection": 6})


@pytest.mark.long
def test_tables_agree_after_faults(installation, ca, request):
    with contextlib.closing(ActiveMQ(ca)) as second:
        brokers = [second.start(wait=False), request.getfixturevalue("activemq")]
        with Trial(installation, ca, brokers, lambda name: f"/queue/{name}", PLAN) as trial:
            result = trial.run(seed=int(os.environ.get("SEMSG_SEED", 1)))
    assert result.violations == {}, str(result.violations)  # pytest would cut the letters short
    assert result.entries >= result.changes >= PLAN.changes
