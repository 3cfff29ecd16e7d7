"""The SQL database, which is the only truth.

Each public function here takes a `Transaction` and is one unit of work. `Database.read` and
`Database.write` run one; a worker's `Writer` lets many share a commit. `schema` and `retention`
take the `Database`, and run several.
"""
