"""A provider that needs no Node. It is as strict as `oidc-provider` about refresh tokens."""

import base64
import hashlib
import json
import secrets
import threading
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.oidc_site import CLIENT_ID, CLIENT_SECRET, ELSEWHERE, Site, reply


class MockProvider(Site):
    def __init__(self, **options):
        super().__init__(**options)
        #: Merged into its metadata, and into each registration.
        self.metadata, self.registration = {}, {}
        self.issues_refresh_tokens = True
        self.clients = {CLIENT_ID: {"client_secret": CLIENT_SECRET, "redirect_uris": [ELSEWHERE]}}
        self._codes, self._access, self._refresh = {}, {}, {}
        self._lock = threading.Lock()

    def approve(self, url, account="alice"):
        asked = dict(parse_qsl(urlsplit(url).query))
        assert asked["redirect_uri"] in self.clients[asked["client_id"]]["redirect_uris"]
        assert asked["resource"] == self.mcp_url
        code = secrets.token_urlsafe()
        self._codes[code] = asked, account
        answer = {"code": code, "state": asked["state"], "iss": self.url}
        return f"{asked['redirect_uri']}?{urlencode(answer)}"

    def holder(self, token):
        grant, expires_at = self._access.get(token, (None, 0))
        return [grant.account, grant.scope] if time.time() < expires_at and grant.alive else None

    def drop_access_tokens(self):
        self._access.clear()

    def end_grants(self):
        for grant in self._refresh.values():
            grant.alive = False

    def server_metadata(self):
        paths = {"authorization": "auth", "token": "token", "registration": "reg"}
        return {
            "issuer": self.url,
            **{f"{name}_endpoint": f"{self.url}/{path}" for name, path in paths.items()},
            "revocation_endpoint": f"{self.url}/token/revocation",
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
            **self.metadata,
        }

    def provide(self, request):
        with self._lock:
            if request.path == "/.well-known/oauth-authorization-server":
                return reply(200, self.server_metadata())
            if request.path == "/reg":
                client = json.loads(request.body) | {"client_id": secrets.token_hex(8)}
                self.clients[client["client_id"]] = client = client | self.registration
                return reply(201, client)
            if request.path == "/token/revocation":
                if grant := self._refresh.get(request.form["token"]):
                    grant.alive = False
                return reply(200)
            return self._redeem(request) if request.path == "/token" else reply(404)

    def issue(self, account="alice", scope="mcp:read"):
        """The token response of a new grant."""
        return self._tokens(SimpleNamespace(account=account, scope=scope, alive=True))

    def _redeem(self, request):
        form = request.form
        basic = base64.b64decode(request.headers.get("authorization", "")[6:]).decode()
        name, _, secret = basic.partition(":")
        client = self.clients.get(name or form["client_id"])
        if not client or client.get("client_secret") != (secret or form.get("client_secret")):
            return reply(401, {"error": "invalid_client"})
        if form["grant_type"] == "client_credentials":
            tokens = self.issue(name or form["client_id"], form.get("scope", ""))
            return reply(200, {key: v for key, v in tokens.items() if key != "refresh_token"})
        if form["grant_type"] == "authorization_code":
            asked, account = self._codes.pop(form["code"], ({}, ""))
            proof = base64.urlsafe_b64encode(
                hashlib.sha256(form["code_verifier"].encode()).digest()
            )
            if asked.get("code_challenge") == proof.decode().rstrip("="):
                return reply(200, self.issue(account, asked.get("scope", "")))
        elif grant := self._refresh.get(form["refresh_token"]):
            grant.alive &= grant.newest == form["refresh_token"]
            if grant.alive:
                return reply(200, self._tokens(grant))
        return reply(400, {"error": "invalid_grant"})

    def _tokens(self, grant):
        access, grant.newest = secrets.token_urlsafe(), secrets.token_urlsafe()
        self._access[access] = grant, time.time() + self.access_ttl
        self._refresh[grant.newest] = grant
        tokens = {"access_token": access, "token_type": "Bearer", "scope": grant.scope}
        tokens["expires_in"] = self.access_ttl
        return tokens | ({"refresh_token": grant.newest} if self.issues_refresh_tokens else {})
