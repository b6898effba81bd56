"""An MCP server for `three_delegates.py`: a small lending library."""

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

SHELVES = {"Dune": 14, "Emma": 27, "Middlemarch": 31}

server = MCPServer("library", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def find_book(title: str) -> str:
    """Find which shelf a book is on."""
    for known, shelf in SHELVES.items():
        if known.casefold() == title.casefold():
            return f"{known} is on shelf {shelf}."
    raise ToolError(f"The library has no book called {title}.")


if __name__ == "__main__":
    server.run()
