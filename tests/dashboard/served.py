"""The real server and controller on loopback, over a simulated fabric whose time runs beside them."""

import asyncio
import contextlib
import http.client
import threading
from urllib.parse import urlsplit

from ttp_lab.dashboard.server import Server
from ttp_lab.faults import Fault, FaultKind
from ttp_lab.flows import Flows
from ttp_lab.observe import client
from ttp_lab.observe.api import Api
from ttp_lab.observe.outlets import Address, Outlets
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.load import load

#: h0 to h2 are on leaf0, h3 to h5 on leaf1, and h6 to h8 on leaf2.
SHAPE = "leaf-spine:leaves=3,spines=2,hosts=3,rate=20M,buffer=32"
ENDLESS_BYTES = 10**11
PATIENCE_S = 120


class Served:
    def __init__(self, fabric):
        self.fabric, self.url = fabric, "http://127.0.0.1:0"
        self._server = contextlib.AsyncExitStack()
        self.loop = asyncio.new_event_loop()

    def call(self, event):
        return event(self.fabric.network.now_ps // 1000)

    def do(self, action):
        """Between two stretches of the fabric's time."""

        async def in_loop():
            return action()

        return asyncio.run_coroutine_threadsafe(in_loop(), self.loop).result(PATIENCE_S)

    def send(self, sources, destinations, size_bytes=ENDLESS_BYTES, seconds=1):
        def start():
            self.traffic = self.fabric.connect(Flows.of(sources, destinations, size_bytes))
            self.traffic.start_step()
            self.fabric.run_for(seconds)

        self.do(start)

    def wait(self, seconds):
        self.do(lambda: self.fabric.run_for(seconds))

    def ask(self, name, **arguments):
        return client.call(name, url=self.url, **arguments)

    def http(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc)) as connection:
            connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def restart(self, fabric=None):
        """A new controller at the same address, for this fabric or for another."""

        async def in_loop():
            await self._server.aclose()
            for kind in () if fabric else (FaultKind.CONTROLLER_KILL, FaultKind.CONTROLLER_START):
                self.fabric.apply(Fault(kind, 0))
            self.fabric = fabric or self.fabric
            await self._serve()

        asyncio.run_coroutine_threadsafe(in_loop(), self.loop).result(PATIENCE_S)

    def cut(self, cable):
        fault = Fault(FaultKind.CABLE_DOWN, 0, cable=self.fabric.topology.cable_named(cable))
        self.do(lambda: self.fabric.apply(fault))

    async def _serve(self):
        self.controller = self.fabric.controller
        self.api = Api(self)
        self.server = Server(self.api, Outlets.of(None, None).token)
        place = Address("127.0.0.1", urlsplit(self.url).port)
        self.url = await self._server.enter_async_context(self.server.serving([place]))

    async def run(self, started, stop):
        async with self._server:
            await self._serve()
            started.set()
            while not stop.is_set():
                self.fabric.run_for(0.01)
                await asyncio.sleep(0.01)


@contextlib.contextmanager
def served_fabric(shape, **settings):
    served = Served(SimFabric.booted(load(shape), **settings))
    started, stop = threading.Event(), threading.Event()
    thread = threading.Thread(target=served.loop.run_until_complete, args=[served.run(started, stop)])
    thread.start()
    try:
        assert started.wait(PATIENCE_S)
        yield served
    finally:
        stop.set()
        thread.join()
        served.loop.close()
