"""A shop, as an MCP server. It knows nothing of Holdover."""

import asyncio
from pathlib import Path
from typing import Annotated

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from pydantic import Field

PRICES_IN_EUR = {"lamp": 40, "chair": 90, "desk": 250}
ORDERS = Path(__file__).with_name("orders.txt")

shop = FastMCP("shop")


def price_of(item: str) -> int:
    if item not in PRICES_IN_EUR:
        raise ToolError(f"The shop has no {item}. It sells: {', '.join(PRICES_IN_EUR)}.")
    return PRICES_IN_EUR[item]


# The hint tells Holdover that it may send this call again if a worker dies during it.
@shop.tool(annotations={"readOnlyHint": True})
async def look_up(item: str) -> str:
    """Look up an item's price."""
    price = price_of(item)
    await asyncio.sleep(3)  # Long enough for you to kill the worker, and see another take over.
    return f"One {item} costs {price} EUR."


@shop.tool
def place_order(item: str, quantity: Annotated[int, Field(ge=1)]) -> str:
    """Order an item. Every call places another order."""
    order = f"{quantity} x {item} for {quantity * price_of(item)} EUR"
    with ORDERS.open("a") as orders:
        print(order, file=orders)
    return f"Ordered {order}."


if __name__ == "__main__":
    try:
        shop.run(show_banner=False, log_level="WARNING")
    except* BrokenPipeError:
        pass  # The worker that started this server was killed during a call.
