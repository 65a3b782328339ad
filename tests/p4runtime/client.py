"""A bare P4Runtime client, which sends exactly the messages that a test gives it."""

import contextlib
import queue
import threading

import grpc
from finsy.proto import U128, p4r, p4r_grpc, rpc_status

from ttp_switch.p4runtime.errors import Code

TIMEOUT_S = 120  # a first pipeline is compiled within it
Set = p4r.SetForwardingPipelineConfigRequest


class Client:
    """Opens a stream and bids. `stream_end` is the status that the stream was ended with."""

    def __init__(self, address, device_id=1, election_id=10, role="", credentials=None):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_metadata_size", 16 << 20),
            ("grpc.max_receive_message_length", 64 << 20),
        ]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        grpc.channel_ready_future(self.channel).result(TIMEOUT_S)
        self.stub = p4r_grpc.P4RuntimeStub(self.channel)
        self.device_id, self.role = device_id, role
        self.stream_end = None
        self._outbox, self._inbox = queue.SimpleQueue(), queue.SimpleQueue()
        stream = self.stub.StreamChannel(iter(self._outbox.get, None))
        self._listener = threading.Thread(target=self._listen, args=[stream], daemon=True)
        self._listener.start()
        self.first_answer = self.bid(election_id)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._outbox.put(None)
        self._listener.join(5)
        self.channel.close()

    def _listen(self, stream):
        with contextlib.suppress(grpc.RpcError):
            for message in stream:
                self._inbox.put(message)
        self.stream_end = stream.code()
        self._inbox.put(None)

    def send(self, **update):
        self._outbox.put(p4r.StreamMessageRequest(**update))

    def receive(self, timeout_s=TIMEOUT_S):
        """The stream's next message; None when it ends."""
        return self._inbox.get(timeout=timeout_s)

    def bid(self, election_id):
        self.election_id = None if election_id is None else U128.encode(election_id)
        role = p4r.Role(name=self.role) if self.role else None
        self.send(arbitration={"device_id": self.device_id, "election_id": self.election_id, "role": role})
        answer = self.receive()
        return answer and answer.arbitration

    def _who(self):
        return {"device_id": self.device_id, "election_id": self.election_id, "role": self.role}

    def set_pipeline(self, program=None, action=Set.VERIFY_AND_COMMIT, cookie=0):
        config = program and {
            "p4info": program.p4info,
            "p4_device_config": program.json,
            "cookie": {"cookie": cookie},
        }
        self.stub.SetForwardingPipelineConfig(
            Set(action=action, config=config, **self._who()), timeout=TIMEOUT_S
        )

    def get_pipeline(self, response_type="ALL"):
        request = p4r.GetForwardingPipelineConfigRequest(
            device_id=self.device_id, response_type=response_type
        )
        return self.stub.GetForwardingPipelineConfig(request, timeout=TIMEOUT_S)

    def write(self, updates, **fields):
        """The code of each update. A refusal of the whole batch is raised."""
        try:
            self.stub.Write(p4r.WriteRequest(updates=updates, **self._who(), **fields), timeout=TIMEOUT_S)
        except grpc.RpcError as error:
            return codes_of(error)
        return [Code.OK] * len(updates)

    def read(self, entities):
        responses = self.stub.Read(
            p4r.ReadRequest(device_id=self.device_id, entities=entities), timeout=TIMEOUT_S
        )
        return [entity for response in responses for entity in response.entities]


def codes_of(error):
    details = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
    codes = [
        p4r.Error.FromString(item.value).canonical_code
        for item in rpc_status.Status.FromString(details).details
    ]
    if error.code() != grpc.StatusCode.UNKNOWN or not codes:
        raise error
    return codes
