"""Two FastAPI routes that make the client's queries, with no key, check or middleware.

python -m benchmarks.bare_api PORT CONFIG
"""

import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from holdover import Client, Operation
from holdover.config import load_config


class _Job(BaseModel):
    agent: str
    prompt: str


def create_app(client: Client) -> FastAPI:
    app = FastAPI()

    @app.get("/api/operations/{operation_id}")
    def status(operation_id: str) -> Operation:
        return client.status(operation_id)

    @app.post("/api/operations", status_code=202)
    def submit(job: _Job) -> Operation:
        return client.submit(job.agent, job.prompt)

    return app


if __name__ == "__main__":
    with Client(load_config(Path(sys.argv[2]))) as client:
        uvicorn.run(create_app(client), port=int(sys.argv[1]), http="h11", log_level="warning")
