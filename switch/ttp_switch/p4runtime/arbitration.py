"""Which of a switch's clients is the primary for each role."""

from collections.abc import Callable
from dataclasses import dataclass, field

from finsy.proto import U128, p4r

from ttp_switch.p4runtime.errors import Code, P4RuntimeError, invalid

MAX_ROLES = 64
MAX_CLIENTS_PER_ROLE = 64


@dataclass(eq=False)
class Client:
    """One open stream. It has no role until its first arbitration update."""

    send: Callable[[p4r.StreamMessageResponse], None]
    role: str | None = None
    election_id: int | None = None


@dataclass
class _Role:
    clients: list[Client] = field(default_factory=list)
    highest_id: int | None = None

    @property
    def primary(self) -> Client | None:
        """A backup is not promoted when the primary leaves: it has to bid at least as high."""
        if self.highest_id is None:
            return None
        return next((client for client in self.clients if client.election_id == self.highest_id), None)


class Arbiter:
    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._roles: dict[str, _Role] = {}

    def check_device(self, device_id: int) -> None:
        if device_id != self._device_id:
            raise P4RuntimeError(Code.NOT_FOUND, f"this is device {self._device_id}, not {device_id}")

    def check_primary(self, request: p4r.WriteRequest | p4r.SetForwardingPipelineConfigRequest) -> None:
        self.check_device(request.device_id)
        if request.role and request.role not in self._roles:
            raise P4RuntimeError(Code.NOT_FOUND, f"no client has bid for the role {request.role!r}")
        primary = self._roles.get(request.role, _Role()).primary
        if not primary or primary.election_id != _election_id(request):
            raise P4RuntimeError(Code.PERMISSION_DENIED, "only the primary client may change the switch")

    def primaries(self) -> list[Client]:
        return [primary for role in self._roles.values() if (primary := role.primary)]

    def update(self, client: Client, update: p4r.MasterArbitrationUpdate) -> None:
        """Take a bid and tell whom it concerns. An error is to end the client's stream."""
        name, election_id = update.role.name, _election_id(update)
        role = self._roles.get(name, _Role())
        if client.role is None:
            self.check_device(update.device_id)
            no_room_for_role = name not in self._roles and len(self._roles) >= MAX_ROLES
            if no_room_for_role or len(role.clients) >= MAX_CLIENTS_PER_ROLE:
                raise P4RuntimeError(Code.RESOURCE_EXHAUSTED, "the switch has too many clients or roles")
        elif (update.device_id, name) != (self._device_id, client.role):
            raise P4RuntimeError(Code.FAILED_PRECONDITION, "a stream cannot change its device or its role")
        if update.role.HasField("config"):
            raise invalid("the switch has no role configurations: every role may do everything")
        if election_id is not None and any(c.election_id == election_id for c in role.clients if c != client):
            # finsy bids again only if the message says "election id ... exists", as BMv2's does.
            raise invalid(f"election id {election_id} already exists")

        was_primary = role.primary is client
        if client.role is None:
            self._roles[name] = role
            role.clients.append(client)
        client.role, client.election_id = name, election_id
        if election_id is not None:
            role.highest_id = max(election_id, role.highest_id or 0)
        self._announce(name, role.clients if was_primary or role.primary is client else [client])

    def leave(self, client: Client) -> None:
        if client.role is None:
            return
        role = self._roles[client.role]
        was_primary = role.primary is client
        role.clients.remove(client)
        if was_primary:
            self._announce(client.role, role.clients)

    def _announce(self, name: str, clients: list[Client]) -> None:
        role = self._roles[name]
        for client in clients:
            update = p4r.MasterArbitrationUpdate(device_id=self._device_id)
            if name:
                update.role.name = name
            if role.highest_id is not None:
                update.election_id.CopyFrom(U128.encode(role.highest_id))
            if role.primary is client:
                update.status.code, update.status.message = Code.OK, "you are the primary"
            elif role.primary:
                update.status.code, update.status.message = Code.ALREADY_EXISTS, "you are a backup"
            else:
                update.status.code, update.status.message = Code.NOT_FOUND, "there is no primary"
            client.send(p4r.StreamMessageResponse(arbitration=update))


def _election_id(
    message: p4r.MasterArbitrationUpdate | p4r.WriteRequest | p4r.SetForwardingPipelineConfigRequest,
) -> int | None:
    return U128.decode(message.election_id) if message.HasField("election_id") else None
