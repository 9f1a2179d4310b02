"""Which site a TLS connection asks for. Nothing is decrypted."""

import socket
import ssl
from contextlib import suppress

_LONGEST_GREETING = 1 << 16


def read_greeting(client: socket.socket) -> tuple[bytes, str | None]:
    """The bytes that were read, and the name in them. OpenSSL does the reading, as the server's would."""
    names: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _connection, name, _context: names.append(name)
    incoming, read = ssl.MemoryBIO(), b""
    handshake = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    # With no certificate, the handshake fails just after the name is known.
    with suppress(ssl.SSLError):
        while len(read) < _LONGEST_GREETING and (more := client.recv(_LONGEST_GREETING)):
            read += more
            incoming.write(more)
            with suppress(ssl.SSLWantReadError):
                handshake.do_handshake()
    return read, names[0] if names else None
