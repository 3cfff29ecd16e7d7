"""Two FastAPI routes that make the client's queries, with no key, check or middleware.

They write their JSON as Holdover does. FastAPI would check a returned record on another thread.

python -m benchmarks.bare_api PORT CONFIG
"""

import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel

from holdover import Client
from holdover.config import load_config
from holdover.producers.web.api.conventions import as_json


class _Job(BaseModel):
    agent: str
    prompt: str


def create_app(client: Client) -> FastAPI:
    app = FastAPI(telemetry={"tracing": False, "logs": False})

    @app.get("/api/operations/{operation_id}")
    def status(operation_id: str) -> Response:
        return as_json(client.status(operation_id))

    @app.post("/api/operations")
    def submit(job: _Job) -> Response:
        return as_json(client.submit(job.agent, job.prompt), 202)

    return app


if __name__ == "__main__":
    with Client(load_config(Path(sys.argv[2]))) as client:
        uvicorn.run(create_app(client), port=int(sys.argv[1]), http="h11", log_level="warning")
