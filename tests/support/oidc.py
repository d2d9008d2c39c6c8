"""The real `oidc-provider`: it rotates refresh tokens, and reusing one revokes the whole grant."""

import http.client
import json
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import httpx

from tests.support.oidc_site import Site
from tests.support.peers import peer, peers_dir

HOP_HEADERS = ("connection", "keep-alive", "content-length", "transfer-encoding")


class OidcProvider(Site):
    def __enter__(self):
        command = [peer("node"), Path(__file__).with_suffix(".mjs"), peers_dir(), self.url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._node = subprocess.Popen(command, text=True, **pipes)
        self._port = next(int(line[5:]) for line in self._node.stdout if line.startswith("port "))
        threading.Thread(target=self._node.stdout.read, daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._node.kill()
        self._node.wait()

    def approve(self, url, account="alice"):
        """Sign in and consent as a browser would. Returns the callback URL, not yet visited."""
        forms = iter(
            [{"prompt": "login", "login": account, "password": "x"}, {"prompt": "consent"}]
        )
        with httpx.Client(trust_env=False, verify=False) as browser:
            while url.startswith(self.url):
                form = next(forms) if "/interaction/" in url else None
                response = browser.request("POST" if form else "GET", url, data=form)
                assert response.is_redirect, response.text
                url = str(response.url.join(response.headers["location"]))
        return url

    def holder(self, token):
        """The account and scope of an access token that is valid just now, else None."""
        return json.loads(self._ask("GET", "/holder", {"x-token": token})[2])

    def provide(self, request):
        target = request.path + f"?{request.query}" * bool(request.query)
        headers = request.headers | {"x-access-ttl": str(self.access_ttl)}
        return self._ask(request.method, target, headers, request.body)

    def _ask(self, method, target, headers, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            kept = [pair for pair in response.getheaders() if pair[0].lower() not in HOP_HEADERS]
            return response.status, kept, response.read()
