"""Sends right and wrong requests to the server of the given segment, on this host.

It knows the bytes only from docs/remote.md, and so checks that page too.
"""

import os
import socket
import struct
import sys
from pathlib import Path

OK, FORMAT, PEER = 0, 7, 10
READ, RELAY, REGISTER = 1, 2, 3

segment = Path(sys.argv[1]).read_bytes()
block = segment[segment.rindex(b"smpeers1") :]
_, own, columns = struct.unpack_from("=3Q", block, 8)
record = block[32 + own * (2880 + 48 * columns) :]
(region_size,) = struct.unpack_from("=Q", record, 24)
SECRET = record[48:64]
ADDRESS = (socket.inet_ntoa(record[836:840]), int.from_bytes(record[834:836], "big"))


def request(spans, kind=READ, secret=SECRET, count=None):
    """The status of the reply, and what follows it."""
    head = b"smd1" + struct.pack("=3I", kind, 0, len(spans) if count is None else count) + secret
    with socket.create_connection(ADDRESS, timeout=20) as connection:
        connection.sendall(head + b"".join(struct.pack("=2Q", *span) for span in spans))
        with connection.makefile("rb") as reply:
            magic, status = struct.unpack("=4sI", reply.read(8))
            assert magic == b"smd1"
            return status, reply.read(sum(size for _, size in spans)) if status == OK else b""


assert request([(4096, 8), (4096 + 24, 16)]) == (OK, segment[:8] + segment[24:40])
assert request([(region_size - 1, 1)])[0] == OK
assert request([(4096, 1)] * 65536) == (OK, segment[:1] * 65536)
assert request([(4096, 8)], secret=bytes(16))[0] == PEER
assert request([(4096, 8), (region_size - 1, 2)])[0] == FORMAT
assert request([(2**64 - 1, 2)])[0] == FORMAT
assert request([], count=2**32 - 1)[0] == FORMAT
for local_only in (RELAY, REGISTER):
    assert request([], kind=local_only)[0] == FORMAT


def is_served_locally():
    (number,) = struct.unpack_from("=Q", record, 40)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(20)
        connection.connect(f"\0shmds-{number:016x}")
        try:
            connection.sendall(b"smd1" + struct.pack("=3I16s2Q", READ, 0, 1, SECRET, 4096, 8))
            return connection.recv(4) == b"smd1"
        except ConnectionError:
            return False


assert is_served_locally()
try:
    os.seteuid(65534)
except OSError:
    print("only root can ask as another user")
else:
    assert not is_served_locally()
