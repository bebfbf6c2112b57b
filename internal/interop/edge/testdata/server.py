"""A server on the Python SDK or on FastMCP. The argument names how it is set up."""
import socket
import sys

import uvicorn

setup = sys.argv[1]
if setup == "fastmcp":
    from fastmcp import FastMCP

    server = FastMCP("test")
    make_app = server.http_app
else:
    from mcp.server.fastmcp import FastMCP
    from mcp.server.transport_security import TransportSecuritySettings

    security = TransportSecuritySettings(allowed_hosts=["mcp.example.com"]) if setup == "public-host" else None
    server = FastMCP("test", transport_security=security, log_level="ERROR")
    make_app = server.streamable_http_app


@server.tool()
def echo() -> str:
    return "ok"


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
app = make_app()
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
