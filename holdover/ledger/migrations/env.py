"""Alembic runs this, on the connection that `schema.migrate` has opened and locked."""

from alembic import context

from holdover.ledger.connection.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
