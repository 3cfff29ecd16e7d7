"""The queues. A message only says that an operation may be due: the ledger's claim decides."""
