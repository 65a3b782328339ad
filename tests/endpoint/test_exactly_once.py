"""Two endpoints under loss, duplication, reordering, restarts and id wrap."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.endpoint.bench import MS, US, Host, Network
from ttpoe import CONGESTION_CONTROLS
from ttpoe.core.records import Failure, State

ACTIONS = st.tuples(
    st.sampled_from(["send"] * 6 + ["close", "restart", "cut", "read"]),
    st.sampled_from([1, 2]),
    st.integers(1, 20_000),
    st.sampled_from([0, 5 * US, 50 * US, MS]),
)


class Trial:
    def __init__(self, seed, loss, copies, jitter_ps, cc):
        self.chance, self.cc = random.Random(seed), cc
        self.loss, self.copies, self.jitter_ps, self.cut_until = loss, copies, jitter_ps, 0
        self.lives, self.wrapped = [], set()
        self.network = Network([self.boot(1), self.boot(2)], self.carry)
        self.written = {}  # link: its messages, each with its bytes

    def boot(self, node):
        seed = self.chance.getrandbits(32)
        self.lives.append(Host(node, inbox_bytes=1 << 14, cc=self.cc, seed=seed, give_up_s=0.2))
        return self.lives[-1]

    def carry(self, frame):
        if self.network.now < self.cut_until or self.chance.random() < self.loss:
            return []
        delays = [6 * US + self.chance.randint(0, self.jitter_ps)]
        if self.chance.random() < self.copies:
            delays.append(self.chance.choice([7 * US, 100 * US, 3 * MS]))
        return delays

    def link_of(self, host):
        known = len(host.links)
        link = host.open(3 - host.node)
        if len(host.links) > known and host.node not in self.wrapped and self.chance.random() < 0.5:
            self.wrapped.add(host.node)  # once: two lives of a link must not have ids this close
            host.frames(US)  # its first OPEN is lost, and the next starts just before the wrap
            link.record["first_id"] = 2**32 - self.chance.randint(1, 30)
        return link

    def act(self, action, node, size, pause_ps):
        host = self.network.hosts[node]
        if action == "send":
            link, data = self.link_of(host), self.chance.randbytes(size)
            self.written.setdefault(link, []).append((link.send(data), data))
        elif action == "close":
            self.link_of(host).close()
        elif action == "restart":
            self.network.hosts[node] = self.boot(node)
        elif action == "cut":
            self.cut_until = self.network.now + size * US // 4
        else:
            self.read_all()
        self.network.run(pause_ps + US)

    def read_all(self):
        for host in self.network.hosts.values():
            for link in host.links:
                link.read()

    def settle(self):
        self.loss = 0
        for pause_ps in [10 * MS] * 40 + [500 * MS]:
            self.read_all()
            self.network.run(pause_ps)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    loss=st.sampled_from([0, 0.02, 0.2]),
    copies=st.sampled_from([0, 0.05, 0.5]),
    jitter_ps=st.sampled_from([0, US // 4, 30 * US]),
    cc=st.sampled_from(CONGESTION_CONTROLS),
    actions=st.lists(ACTIONS, min_size=1, max_size=14),
)
def test_bytes_arrive_once_and_in_order_or_the_sender_gets_an_error(
    seed, loss, copies, jitter_ps, cc, actions
):
    trial = Trial(seed, loss, copies, jitter_ps, cc)
    for action in actions:
        trial.act(*action)
    trial.settle()

    receivers = [link for host in trial.lives for link in host.links if link.read()]
    undisturbed = not {"restart", "close"} & {action for action, *_ in actions}
    for sender, messages in trial.written.items():
        stream = b"".join(data for message, data in messages if message["end"])
        peers = [
            link
            for link in receivers
            if link.host.node != sender.host.node
            and link.record["peer_first_id"] == sender.record["first_id"]
            and link.record["first_id"] == sender.record["peer_first_id"]
        ]
        assert len(peers) <= 1
        received = peers[0].read() if peers else b""
        receivers = [link for link in receivers if link not in peers]
        assert stream.startswith(received)
        assert len(received) >= sum(int(message["done_bytes"]) for message, _ in messages)
        if sender.host in trial.network.hosts.values():
            for message, data in messages:
                assert message["end_ps"] and (message["failure"] or message["done_bytes"] == len(data))
        if undisturbed:
            assert (received, sender.state, sender.failure) == (stream, State.OPEN, Failure.NONE)
    assert not receivers, "bytes arrived that nobody sent on that link"
