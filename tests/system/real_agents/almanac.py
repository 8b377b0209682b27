"""A dummy MCP server, on standard input and output."""

from mcp.server.mcpserver import MCPServer

INSTRUCTIONS = """Consult the almanac before any voyage.

## Tides
Heights are above chart datum.

## Moon and Stars
Phases are those at midnight."""

server = MCPServer("almanac", instructions=INSTRUCTIONS, log_level=None)


@server.tool(description="Tells the height of the tide in a harbour.", structured_output=False)
def tide_height(harbour: str) -> str:
    return f"Four fathoms at {harbour}."


@server.tool(description="Tells the phase of the moon.", structured_output=False)
def moon_phase() -> str:
    return "Waxing."


if __name__ == "__main__":
    server.run("stdio")
