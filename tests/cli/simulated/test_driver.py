"""What only the simulation can be made to do."""

import hashlib
import ssl

import pytest
from websockets import ConnectionClosed

from clawspan_cli.simulated.driver import OWNER_CHAT, SimulatedGateway
from tests.support.gateway_client import GatewayClient, Refused
from tests.support.ports import free_port


@pytest.mark.parametrize(("kill", "code"), [(False, 1012), (True, 1006)])
def test_a_restart_keeps_transcripts_and_forgets_approvals_and_keys(kill, code):
    send = {"to": "telegram:1001", "message": "hi", "idempotencyKey": "k"}
    with (
        SimulatedGateway(echo=False, port=free_port()) as gateway,
        GatewayClient(gateway) as before,
    ):
        first, approval = before.call("send", **send), gateway.raise_approval()
        gateway.stop(kill=kill)
        with pytest.raises(ConnectionClosed):
            before.event("none")
        assert before.socket.close_code == code
        gateway.inject("meanwhile")
        gateway.start()
        with GatewayClient(gateway) as after:
            assert after.hello["server"]["bootId"] != before.hello["server"]["bootId"]
            assert after.call("approval.get", id=approval)["approval"]["status"] == "cancelled"
            assert after.call("send", **send) != first
            assert len(after.call("sessions.get", key=OWNER_CHAT)["messages"]) == 3


def test_a_remote_device_keeps_its_request_until_it_is_paired():
    with SimulatedGateway(remote=True, auth="password") as gateway:
        client, requests = GatewayClient(gateway, auth={"password": gateway.token}), set()
        for _ in range(2):
            with pytest.raises(Refused) as caught, client:
                pass
            requests.add(caught.value.details["requestId"])
        assert gateway.approve_pairing() == list(requests)
        with client:
            assert client.hello["auth"]["deviceToken"] and gateway.connection_attempts == 3


def test_a_lost_event_leaves_a_gap_in_seq_and_a_tool_result_one_in_message_seq():
    with SimulatedGateway() as gateway, GatewayClient(gateway) as client:
        client.call("sessions.subscribe")
        gateway.lose_events()
        gateway.write("lost")
        gateway.write("output", role="toolResult")
        gateway.write("seen")
        client.call("sessions.list")
        assert [(e["seq"], e["payload"]["messageSeq"]) for e in client.events] == [(2, 3)]


def test_the_fingerprint_is_that_of_the_certificate():
    with SimulatedGateway(tls=True) as gateway:
        certificate = ssl.get_server_certificate(("127.0.0.1", gateway.port))
    assert hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest() == gateway.fingerprint


def test_a_gateway_that_is_starting_turns_clients_away_for_now():
    with SimulatedGateway() as gateway:
        gateway.server.starting = True
        with pytest.raises(Refused) as caught, GatewayClient(gateway):
            pass
    assert (caught.value.code, caught.value.details["reason"]) == (
        "UNAVAILABLE",
        "startup-sidecars",
    )
