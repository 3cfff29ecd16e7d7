global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# Docker's DNS gives an address for each running container of a service.
scrape_configs:
  - job_name: holdover-worker
    dns_sd_configs:
      - { names: [worker], type: A, port: 9470, refresh_interval: 10s }
  - job_name: holdover-api
    dns_sd_configs:
      - { names: [api], type: A, port: 9470, refresh_interval: 10s }
