"""Stands between a replica and PostgreSQL, to count their exchanges or to hold them up."""

import selectors
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self.round_trips = 0
        self.flowing = threading.Event()
        self.flowing.set()
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"postgresql://memoproxy@127.0.0.1:{self._listener.getsockname()[1]}/tested"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._pass, args=(self._listener.accept()[0],), daemon=True).start()

    def _pass(self, client):
        server, asking = socket.create_connection(("127.0.0.1", self._target)), False
        with client, server, selectors.DefaultSelector() as ends, suppress(OSError):
            for one, other in ((client, server), (server, client)):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ends.register(one, selectors.EVENT_READ, other)
            while data := (end := ends.select()[0][0]).fileobj.recv(65_536):
                self.flowing.wait()
                self.round_trips += end.fileobj is client and not asking
                asking = end.fileobj is client
                end.data.sendall(data)
