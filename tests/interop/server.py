"""A server on one of the Python SDKs: server.py KIND LOG [TRANSPORT PORT]. It logs each call that reaches it."""
import os
import sys

kind, log_path, *listening = sys.argv[1:]
transport, port = listening or ("stdio", 0)
log = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

if kind == "mcp1":
    from mcp.server.fastmcp import FastMCP

    app, options = FastMCP("python-sdk", port=int(port), log_level="WARNING"), {}
elif kind == "mcp2":
    from mcp.server.mcpserver import MCPServer

    app, options = MCPServer("python-sdk", log_level="WARNING"), {"port": int(port)}
else:
    from fastmcp import FastMCP

    app, options = FastMCP("fastmcp"), {"port": int(port)}


@app.tool()
async def echo(message: str) -> str:
    """Says the message back."""
    os.write(log, f"{message}\n".encode())
    return message


app.run(transport, **(options if listening else {}))
