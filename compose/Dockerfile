# Holdover, with the project in compose/project. The build's context is the repository.

FROM python:3.12.12-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY pyproject.toml README.md LICENSE compose/project/requirements.txt ./
COPY holdover holdover
COPY producers producers
COPY tasks tasks
COPY workers workers
# In this folder, uv keeps to the versions under [tool.uv] in pyproject.toml.
RUN uv venv /opt/venv && uv pip install --no-cache --compile-bytecode --python /opt/venv \
    ".[anthropic,openai,opentelemetry]" --requirements requirements.txt

FROM python:3.12.12-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home --no-log-init holdover
COPY --from=build /opt/venv /opt/venv
COPY --chown=10001:10001 compose/probe.py /opt/probe.py
COPY --chown=10001:10001 compose/project /project
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /project
USER 10001:10001
CMD ["holdover", "--help"]
