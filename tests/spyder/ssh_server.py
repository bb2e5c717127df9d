"""An SSH server that forwards to loopback ports. It writes a client key, and prints its port."""

import asyncio
import sys

import asyncssh


class Forwarder(asyncssh.SSHServer):
    def connection_requested(self, host, port, origin_host, origin_port):
        return host == "127.0.0.1"


async def serve(key_file):
    host_key, client_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    client_key.write_private_key(key_file)
    allowed = asyncssh.import_authorized_keys(client_key.export_public_key().decode())
    server = await asyncssh.create_server(
        Forwarder, "127.0.0.1", 0, server_host_keys=[host_key], authorized_client_keys=allowed
    )
    print(server.get_port(), flush=True)
    await server.wait_closed()


asyncio.run(serve(sys.argv[1]))
