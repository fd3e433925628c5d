global:
  scrape_interval: 15s

scrape_configs:
  - job_name: tensorpost
    authorization:
      credentials_file: /run/secrets/api-key
    dns_sd_configs:
      - names: [server, replica]
        type: A
        port: 8000
