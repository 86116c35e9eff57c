# One sidecar on every manager, at /run/specgate/docker.sock. That folder must exist: see tmpfiles.conf.
#
#   IMAGE=registry.example.com/specgate:0.3.0 DOCKER_GID=$(stat -c %g /run/docker.sock) \
#     docker stack deploy -c deploy/stack.yml specgate
version: "3.8"

services:
  sidecar:
    image: ${IMAGE:?name the image that you built from deploy/Dockerfile}
    # Not root. The group opens Docker's socket, and a stack has no group_add.
    user: 65532:${DOCKER_GID:?give the number of the group that owns docker.sock}
    environment:
      SPECGATE_DOCKER_UPSTREAM: unix:///run/upstream/docker.sock
      SPECGATE_DOCKER_LISTEN: unix:///run/specgate/docker.sock
      SPECGATE_TAKE_OVER: "on"
      SPECGATE_RECOVER: "on"
      # No port is published. A Prometheus on this stack's network finds the sidecars at tasks.specgate_sidecar.
      SPECGATE_ADMIN_LISTEN: http://0.0.0.0:9470
      SPECGATE_POLICY: ${POLICY:-spec}
      OTEL_EXPORTER_OTLP_ENDPOINT: ${OTLP_ENDPOINT:-}
      OTEL_RESOURCE_ATTRIBUTES: host.name={{.Node.Hostname}}
    # Folders, because a mounted socket file goes dead when its server makes a new one.
    volumes:
      - type: bind
        source: ${DOCKER_DIR:-/run}
        target: /run/upstream
        read_only: true
      - type: bind
        source: ${SOCKET_DIR:-/run/specgate}
        target: /run/specgate
    read_only: true
    cap_drop: [ALL]
    deploy:
      mode: global
      placement:
        constraints: [node.role == manager]
      resources:
        limits:
          memory: 512M
      # The new sidecar takes the socket over, and then the old one finishes its writes.
      update_config:
        order: start-first
        parallelism: 1
        failure_action: rollback

networks:
  default:
    attachable: true
