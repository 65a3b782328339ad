"""Numbers that one part states without asking another must be the other's too."""

import ttp_p4
from ttp_lab.live.switches.plan import CPU_PORT, PRIORITY_QUEUES
from ttp_topologies.graph import MAX_PORT


def test_live_switches_are_started_with_the_programs_cpu_port_and_queues():
    program = ttp_p4.load()
    assert CPU_PORT == program.constants("Port")["CPU"] == MAX_PORT + 1
    assert max(program.constants("Queue").values()) == PRIORITY_QUEUES - 1
