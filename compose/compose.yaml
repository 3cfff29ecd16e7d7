# Run ./make-env.sh once, and then: docker compose up --build --wait
# docs/how-to/deploying.md has the rest.

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # Unlike Docker's default, it rotates.

x-holdover: &holdover
  <<: *service
  build:
    context: ..
    dockerfile: compose/Dockerfile
  init: true # Passes signals on, and reaps what stdio servers leave behind.
  cap_drop: [ALL]

x-nginx: &nginx
  <<: *service
  image: nginxinc/nginx-unprivileged:1.28.0-alpine
  volumes:
    - ./nginx:/config:ro
  cap_drop: [ALL]

x-settings: &settings
  DATABASE_URL: &database postgresql://holdover:${LEDGER_PASSWORD:?run ./make-env.sh}@postgres:5432/holdover
  BROKER_URL: &broker redis://:${REDIS_PASSWORD:?run ./make-env.sh}@redis:6379/0
  PUBLIC_URL: &public ${PUBLIC_URL:-http://127.0.0.1:8470}
  TOKEN_KEY: ${TOKEN_KEY:?run ./make-env.sh}
  RESEARCH_URL: http://nginx:8080/mcp

x-check: &check
  interval: 5s
  timeout: 15s
  retries: 3
  start_period: 90s

services:
  postgres:
    <<: *service
    image: postgres:17.6-alpine
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-env.sh}
      LEDGER_PASSWORD: ${LEDGER_PASSWORD:?run ./make-env.sh}
      RESEARCH_PASSWORD: ${RESEARCH_PASSWORD:?run ./make-env.sh}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    shm_size: 256m
    stop_grace_period: 60s
    healthcheck:
      <<: *check
      # Over TCP: while databases.sql runs, the server answers on its socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]

  redis:
    <<: *service
    image: redis:7.4.6-alpine
    # It saves nothing. Workers publish again whatever it loses.
    command:
      [redis-server, --bind, 0.0.0.0, --save, "", --requirepass, "${REDIS_PASSWORD:?run ./make-env.sh}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run ./make-env.sh}
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, -h, 127.0.0.1, ping]

  migrate:
    <<: *holdover
    restart: "no"
    command: [holdover, migrate]
    environment:
      DATABASE_URL: *database
    depends_on:
      postgres: { condition: service_healthy }

  worker:
    <<: *holdover
    # The default name is made of the process's ID, which is the same in every container.
    command:
      - sh
      - -c
      - exec holdover worker --name "$$HOSTNAME" --monitoring-address 0.0.0.0 --monitoring-port 9470
    environment:
      <<: *settings
    deploy:
      replicas: ${WORKERS:-2}
    # shutdown_seconds, and time to hand the jobs back. Docker's own 10 s would cut calls off.
    stop_grace_period: 40s
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
      nginx: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, python, /opt/probe.py, "http://127.0.0.1:9470/ready"]

  api:
    <<: *holdover
    command: >-
      holdover serve --address 0.0.0.0 --port 8470
      --monitoring-address 0.0.0.0 --monitoring-port 9470
    environment:
      <<: *settings
    deploy:
      replicas: ${API_REPLICAS:-2}
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, python, /opt/probe.py, "http://127.0.0.1:8470/ready"]

  # The API's replicas behind one address. It is apart from `nginx`, so that people's streams can
  # never take the connections that tool calls need.
  proxy:
    <<: *nginx
    command: [nginx, -c, /config/proxy.conf, -g, daemon off;]
    ports: ["127.0.0.1:8470:8470"]
    depends_on:
      api: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8470/ready"]

  flower:
    <<: *holdover
    command: holdover flower --address 0.0.0.0
    environment:
      DATABASE_URL: *database
      BROKER_URL: *broker
      PUBLIC_URL: *public
      FLOWER_BASIC_AUTH: admin:${FLOWER_PASSWORD:?run ./make-env.sh}
    ports: ["127.0.0.1:5555:5555"]
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, python, /opt/probe.py, "http://127.0.0.1:5555/healthcheck"]

  # The demo's MCP server.
  research:
    <<: *holdover
    command: python -m holdover.demo.replica
    environment:
      RESEARCH_DATABASE_URL: postgresql://research:${RESEARCH_PASSWORD:?run ./make-env.sh}@postgres:5432/research
      FASTMCP_HOST: 0.0.0.0
      FASTMCP_PORT: "8000"
      FASTMCP_HTTP_HOST_ORIGIN_PROTECTION: "true"
      FASTMCP_HTTP_ALLOWED_HOSTS: '["nginx"]'
    deploy:
      replicas: 2
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, python, /opt/probe.py, "http://127.0.0.1:8000/health"]

  # The MCP server's replicas behind one address.
  nginx:
    <<: *nginx
    command: [nginx, -c, /config/nginx.conf, -g, daemon off;]
    # The image stops by SIGQUIT, which lets calls in flight finish.
    stop_grace_period: 40s
    depends_on:
      research: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8080/health"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
    cap_drop: [ALL]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

volumes:
  postgres:
  prometheus:
