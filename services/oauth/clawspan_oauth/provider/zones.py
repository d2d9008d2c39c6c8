"""Which addresses a server may send us to: none that is more private than its own."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

PUBLIC, PRIVATE, LOOPBACK, LINK_LOCAL = "public", "private", "loopback", "link-local"

#: By the server's zone. Link-local addresses hold the clouds' metadata services.
REACHABLE = {
    PUBLIC: {PUBLIC},
    PRIVATE: {PUBLIC, PRIVATE},
    LINK_LOCAL: {PUBLIC, LINK_LOCAL},
    LOOPBACK: {PUBLIC, PRIVATE, LOOPBACK},
}
_NAT64 = ip_network("64:ff9b::/96")


def zone_of(text: str) -> str:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if address.is_loopback or address.is_unspecified:
        return LOOPBACK
    if address.is_link_local:
        return LINK_LOCAL
    return PUBLIC if address.is_global and not address.is_multicast else PRIVATE


def server_zone(addresses: Sequence[str]) -> str:
    """The zone that reaches least, so that a name gains nothing by listing a private address."""
    found = set(map(zone_of, addresses))
    return next((zone for zone in REACHABLE if zone in found), PUBLIC)


def permitted(addresses: Sequence[str], zone: str) -> list[str]:
    return [address for address in addresses if zone_of(address) in REACHABLE[zone]]


async def resolve(host: str) -> list[str]:
    """Empty for a name that is not known here."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))
