import socket
import threading
from contextlib import closing
from http.client import HTTPConnection
from unittest import mock

from hermes.portal.server import handler
from tests.support import Case


class Sockets(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a", title="Walnut")
        self.server = self.enterContext(handler.Server(self.portal().app, "127.0.0.1", 0))
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.server.shutdown)

    def link(self):
        return self.enterContext(closing(HTTPConnection(*self.server.server_address, timeout=30)))

    def raw(self, data):
        link = self.enterContext(socket.create_connection(self.server.server_address, timeout=30))
        link.sendall(data)
        return link

    def test_one_connection_serves_pages_heads_and_streams(self):
        link, sockets = self.link(), set()
        for method, url, has_body in (
            ("GET", "/sessions.json", True),
            ("HEAD", "/sessions.json", False),
            ("GET", "/sessions.csv", True),
        ):
            link.request(method, url)
            answer = link.getresponse()
            self.assertEqual((answer.status, b"Walnut" in answer.read()), (200, has_body))
            sockets.add(link.sock)
        self.assertEqual(len(sockets - {None}), 1)

    def test_what_cannot_be_parsed_is_refused_with_our_headers(self):
        for request, status in (
            (b"GET / and more HTTP/1.1\r\n\r\n", b"400"),
            (b"GET / HTTP/1.1\r\nNo colon\r\n\r\n", b"400"),
            (b"GET / HTTP/1.1\r\nHost: localhost\r\nHost: other.test\r\n\r\n", b"421"),
            (b"GET / HTTP/1.1\r\nA: " + b"x" * 70_000 + b"\r\n\r\n", b"431"),
            (b"GET /" + b"x" * 70_000 + b" HTTP/1.1\r\n\r\n", b"414"),
            (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 200 + b"\r\n", b"431"),
        ):
            answer = self.raw(request).recv(4096)
            self.assertEqual(answer.split()[1], status)
            self.assertIn(b"Server: hermes-portal", answer)

    def test_a_huge_body_is_refused_before_it_is_sent(self):
        head = b"POST /favorites.json HTTP/1.1\r\nContent-Type: application/json\r\n"
        self.assertIn(b" 413 ", self.raw(head + b"Content-Length: 9000000000\r\n\r\n").recv(4096))

    def test_an_idle_socket_is_closed(self):
        with mock.patch.object(handler, "IDLE_SECONDS", 0.05):
            self.assertEqual(self.raw(b"GET / HT").recv(1), b"")

    def test_slow_clients_cannot_use_up_the_server(self):
        with mock.patch.object(handler, "MAX_CONNECTIONS", 4):
            slow = [self.raw(b"GET / HTTP/1.1\r\nSlow: ") for _ in range(12)]
            link = self.link()
            link.request("GET", "/pulse.json")
            self.assertEqual(link.getresponse().status, 200)
        self.assertLessEqual(len(self.server._waiting_since), 4, slow)

    def test_a_slow_page_holds_up_no_other(self):
        go_on, entered = threading.Event(), threading.Event()
        self.addCleanup(go_on.set)
        vault = self.server.app.registry["vault"]
        with mock.patch.object(vault, "read", lambda: entered.set() or go_on.wait()):
            self.raw(b"GET /vault.json HTTP/1.1\r\n\r\n")
            entered.wait()
            link = self.link()
            link.request("GET", "/sessions")
            self.assertIn("<body data-busy>", link.getresponse().read().decode())
