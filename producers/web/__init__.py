"""`holdover serve`: the HTTP API and the inbox. It keeps no state outside the ledger."""
