"""A scripted peer that numbers and answers frames as Tesla's module was seen to."""

from tests.endpoint.bench import CAPTURES, US
from ttpoe.capture import read_frames
from ttpoe.decode import decode_frame
from ttpoe.layers import ttp_frame
from ttpoe.wire import Opcode


def recorded(name):
    """The frames of a capture of the live module, by their numbers in Wireshark."""
    with (CAPTURES / "live" / f"{name}.pcap").open("rb") as stream:
        return dict(enumerate((frame for _, frame, _ in read_frames(stream, name)), 1))


class Module:
    """Node 2, on a cable to a host that is node 1. It has no timers: `run` ends when both are silent."""

    def __init__(self, host, tag_seq=1):
        self.host, self.state = host, "closed"
        self.taken_id = self.acked_id = tag_seq
        self.queue, self.received, self.heard = [], b"", []

    def say(self, opcode, payload=b"", txid=0, rxid=0):
        self.host.receive(ttp_frame(2, 1, opcode, payload, txid=txid, rxid=rxid))

    def open(self):
        self.state = "open" if self.state == "open" else "opening"
        self.say(Opcode.OPEN, txid=self.acked_id, rxid=self.taken_id)

    def write(self, *payloads):
        self.queue += payloads
        self._send_oldest()

    def run(self):
        for _ in range(100):
            if not (frames := self.host.frames(50 * US)):
                return
            for _, frame in frames:
                self._take(bytes(frame))
        raise AssertionError("the two ends never fall silent")

    def _send_oldest(self):
        if self.queue and self.state == "open":
            self.say(Opcode.PAYLOAD, self.queue[0], txid=self.acked_id + 1)

    def _take(self, frame):
        header = decode_frame(frame)
        opcode, txid, rxid = header["opcode"], header["txid"], header["rxid"]
        self.heard.append(opcode)
        if opcode == "OPEN":
            self.state, self.taken_id = "open", txid
            self.say(Opcode.OPEN_ACK, rxid=txid)
        elif opcode == "OPEN_ACK":
            self.state, self.acked_id = "open", rxid
            self._send_oldest()
        elif opcode == "PAYLOAD":
            self._take_payload(txid, frame[60 : 60 + header["payload_len"]])
        elif opcode in ("ACK", "NACK"):
            if opcode == "ACK" and self.queue and rxid == self.acked_id + 1:
                self.acked_id, self.queue = rxid, self.queue[1:]
            self._send_oldest()
        elif opcode == "NACK_NOLINK" and self.state == "open":
            self.state = "closed"
            self.open()

    def _take_payload(self, txid, payload):
        if self.state != "open":
            self.say(Opcode.NACK_NOLINK)
            return
        if payload and txid == self.taken_id + 1:
            self.taken_id, self.received = txid, self.received + payload
        self.say(Opcode.ACK if payload and txid <= self.taken_id else Opcode.NACK, rxid=self.taken_id)
