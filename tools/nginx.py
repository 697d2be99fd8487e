"""A real nginx on loopback, set up as the manual says, in front of a portal."""

import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import LOOPBACK, PROJECT, Portal

_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def proxy(portal: Portal) -> Iterator[str]:
    """Yields the proxy's origin."""
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        sys.exit("error: this check needs nginx")
    manual = (PROJECT / "hermes/docs/deploy.md").read_text("utf-8")
    location = re.findall(r"```nginx\n(.*?)```", manual, re.S)[0].replace("8087", str(portal.port))
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        paths = "".join(f"{each}_temp_path {folder};" for each in _TEMPORARY)
        Path(folder, "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {paths} server {{ listen {LOOPBACK}:{port}; {location} }} }}"
        )
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                while not _listens(port):
                    if nginx.poll() is not None:
                        sys.exit("error: nginx did not start")
                    time.sleep(0.05)
                yield f"http://{LOOPBACK}:{port}"
            finally:
                nginx.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
