"""For authors of FastMCP servers: a tool runs once per call ID, across replicas.

    from holdover.servers import DurableServer, Transaction

    server = DurableServer("bank", database="postgresql://...", tables=metadata)

    @server.tool
    def pay(to: str, amount: int, db: Connection = Transaction) -> str:
        db.execute(payments.insert().values(to=to, amount=amount))
        return f"Paid {amount} to {to}."

The payment and the record of its result are committed together, and a repeat gets that result. A
tool without `Transaction` has its effect elsewhere: if its replica dies midway, a repeat is told
that the outcome is unknown. Give the server `repeatable = true` in `holdover.toml`.
"""

from holdover.servers.call import Call, CurrentCall, Transaction
from holdover.servers.server import DurableServer

__all__ = ["Call", "CurrentCall", "DurableServer", "Transaction"]
