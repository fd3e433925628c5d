# serve run deploy/ray/serve.yaml
# Replicas read TENSORPOST_API_KEY, TENSORPOST_STORE and AWS_* from the environment in which their node was started.
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: tensorpost
    import_path: tensorpost_service.ray_serve:app
    deployments:
      - name: Tensorpost
        ray_actor_options:
          num_cpus: 1 # a replica's threads
          memory: 2147483648 # half of it is for requests
        max_ongoing_requests: 4 # a proxy fills the replicas of its own node first, so keep this low
        max_queued_requests: 256 # the rest get 503
        graceful_shutdown_timeout_s: 120
        logging_config:
          enable_access_log: false
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 2
          upscale_delay_s: 5
          downscale_delay_s: 300
