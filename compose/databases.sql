-- PostgreSQL runs this once, when its volume is empty.
-- Whoever can reach the ledger is an operator, so the MCP server gets a database of its own.
\getenv ledger_password LEDGER_PASSWORD
\getenv research_password RESEARCH_PASSWORD

CREATE ROLE holdover LOGIN PASSWORD :'ledger_password';
CREATE DATABASE holdover OWNER holdover;

CREATE ROLE research LOGIN PASSWORD :'research_password';
CREATE DATABASE research OWNER research;

REVOKE CONNECT ON DATABASE holdover, research FROM PUBLIC;
