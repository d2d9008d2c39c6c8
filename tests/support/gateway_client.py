"""A bare Gateway client, written apart from the bridge's, for a real or simulated Gateway."""

import base64
import hashlib
import itertools
import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from websockets.sync.client import connect

SCOPES = ("read", "write", "approvals")
#: A real Gateway on a busy machine takes its time.
PATIENCE = 60


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.details = error["code"], error.get("details", {})


def _unpadded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class GatewayClient:
    """Connects on entry. `key=None` means no device; `tamper` edits the signed connect params."""

    def __init__(self, gateway, *, scopes=SCOPES, auth=None, key="new", tamper=None, **options):
        self.key = Ed25519PrivateKey.generate() if key == "new" else key
        self.events, self._responses, self._ids = [], [], itertools.count(1)
        self._url, self._options, self._tamper = gateway.url, options, tamper
        self._auth = {"token": gateway.token} if auth is None else auth
        self._scopes = [f"operator.{scope}" for scope in scopes]

    def __enter__(self):
        options = {"max_size": None, "max_queue": None, "proxy": None} | self._options
        self.socket = connect(self._url, **options).__enter__()
        try:
            params = self._connect_params(json.loads(self.socket.recv(PATIENCE))["payload"])
            if self._tamper:
                self._tamper(params)
            self.hello = self.call("connect", **params)
        except BaseException:
            self.socket.close()
            raise
        return self

    def __exit__(self, *_):
        self.socket.close()

    def _connect_params(self, challenge):
        client = {"id": "cli", "mode": "cli", "version": "1", "platform": "linux"}
        params = {"minProtocol": 4, "maxProtocol": 4, "role": "operator", "caps": ["approvals"]}
        params |= {"scopes": self._scopes, "auth": self._auth}
        params["client"] = client | {"displayName": "Test client"}
        if self.key:
            public = self.key.public_key().public_bytes_raw()
            device, nonce, now = (
                hashlib.sha256(public).hexdigest(),
                challenge["nonce"],
                challenge["ts"],
            )
            token = self._auth.get("token") or self._auth.get("deviceToken", "")
            scopes = ",".join(self._scopes)
            signed = f"v3|{device}|cli|cli|operator|{scopes}|{now}|{token}|{nonce}|linux|"
            params["device"] = {
                "id": device,
                "publicKey": _unpadded(public),
                "signature": _unpadded(self.key.sign(signed.encode())),
                "signedAt": now,
                "nonce": nonce,
            }
        return params

    def _take(self, frames, wanted):
        while not (frame := next(filter(wanted, frames), None)):
            arrived = json.loads(self.socket.recv(PATIENCE))
            (self.events if arrived["type"] == "event" else self._responses).append(arrived)
        frames.remove(frame)
        return frame

    def start(self, method, /, **params):
        self.last_id = str(next(self._ids))
        frame = {"type": "req", "id": self.last_id, "method": method, "params": params}
        self.socket.send(json.dumps(frame))
        return self.last_id

    def response(self, request_id):
        frame = self._take(self._responses, lambda frame: frame["id"] == request_id)
        if not frame["ok"]:
            raise Refused(frame["error"])
        return frame["payload"]

    def call(self, method, /, **params):
        return self.response(self.start(method, **params))

    def event(self, name, where=lambda payload: True):
        """Wait for the first such event, take it out of `events`, and return its payload."""
        frame = self._take(self.events, lambda e: e["event"] == name and where(e["payload"]))
        return frame["payload"]
