"""Debian's nginx on loopback, with the recipe that the manual gives."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import until

MANUAL = Path(__file__).parents[2] / "docs/dashboard.md"
KINDS_OF_TEMPORARY_FILE = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextlib.contextmanager
def behind_nginx(server_url, folder):
    """Gives the server's address behind the proxy, with no slash at its end."""
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("needs nginx")
    (recipe,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (prefix,) = re.findall(r"location (\S+)/ ", recipe)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in KINDS_OF_TEMPORARY_FILE)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port};\n"
        f"{recipe.replace('http://127.0.0.1:8000', server_url)} }} }}"
    )
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            # It writes this once it listens.
            until(lambda: nginx.poll() is not None or (folder / "nginx.pid").exists())
            assert nginx.poll() is None
            yield f"http://127.0.0.1:{port}{prefix}"
        finally:
            nginx.terminate()
