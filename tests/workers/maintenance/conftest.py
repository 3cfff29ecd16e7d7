from tests.ledger.conftest import ledger, migrated_databases, migrated_url

__all__ = ["ledger", "migrated_databases", "migrated_url"]
