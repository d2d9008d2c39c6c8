"""OpenClaw's credential stores, written as 2026.9.6 writes them."""

import json
import sqlite3
import time
from contextlib import closing

from tests.support.oidc_site import CLIENT_ID, CLIENT_SECRET

COLUMNS = {
    "mcp_oauth_stores": "store_key PRIMARY KEY, store_json",
    "auth_profile_store": "store_key PRIMARY KEY, store_json",
    "config_machine_state": "state_key PRIMARY KEY, value_json",
}


def put_row(path, table, key, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({COLUMNS[table]})")
        database.execute(f"REPLACE INTO {table} VALUES (?, ?)", (key, json.dumps(value)))


def session(provider, account="carol"):
    return {
        "tokens": provider.issue(account),
        "tokenExpiresAt": int(time.time() + provider.access_ttl) * 1000,
        "clientInformation": {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET},
        "discoveryState": {
            "authorizationServerUrl": provider.url,
            "authorizationServerMetadata": provider.server_metadata(),
            "resourceMetadata": provider.resource_metadata(),
        },
    }
