import os
import socket
import sys
import threading
import unittest
from unittest import mock

from hermes.portal.server.guards import Policy
from hermes.portal.server.handler import Server
from hermes.portal.sources import machine
from tests.support import Case
from tests.unprivileged import NOBODY


@unittest.skipUnless(sys.platform == "linux", "only Linux tells whose socket is at the other end")
class OtherUsers(Case):
    def status_for_nobody(self, policy):
        if os.geteuid():
            self.skipTest("only root can open a socket as another user")
        server = self.enterContext(Server(self.portal(policy=policy).app, "127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.shutdown)
        os.seteuid(NOBODY)
        try:
            link = self.enterContext(socket.socket())
        finally:
            os.seteuid(0)
        link.connect(server.server_address)
        link.sendall(b"GET /sessions.json HTTP/1.0\r\n\r\n")
        return int(link.recv(4096).split()[1])

    def test_they_are_refused_unless_the_operator_lets_them_in(self):
        policies = Policy(), Policy(users=frozenset([NOBODY])), Policy(allowed_hosts=["a.test"])
        self.assertEqual(list(map(self.status_for_nobody, policies)), [403, 200, 200])

    def test_a_socket_that_has_lost_its_owner_is_not_roots(self):
        for ask_kernel in (machine._ask_kernel, lambda *_: None):
            with (
                socket.create_server(("127.0.0.1", 0)) as listener,
                socket.create_connection(listener.getsockname()) as theirs,
                listener.accept()[0] as ours,
                mock.patch.object(machine, "_ask_kernel", ask_kernel),
            ):
                self.assertEqual(machine.peer_user(ours), os.geteuid())
                theirs.close()
                self.assertEqual(machine.peer_user(ours), machine.NO_USER)
