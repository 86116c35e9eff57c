# A sidecar on every client node, at http://127.0.0.1:4747. With ACLs, apply nomad-policy.hcl first.
#
#   nomad job run -var image=registry.example.com/specgate:0.3.0 deploy/specgate.nomad.hcl

variable "image" {
  description = "The image that you built from deploy/Dockerfile."
  type        = string
}

variable "upstream" {
  description = "The Nomad agent, as its own node reaches it."
  default     = "http://127.0.0.1:4646"
}

variable "index" {
  description = "live, or authored for Terraform and Pulumi."
  default     = "live"
}

variable "otlp_endpoint" {
  description = "Where to send traces and metrics, if anywhere."
  default     = ""
}

job "specgate" {
  type = "system"
  # Without this, only the nodes of the default pool would get a sidecar.
  node_pool = "all"

  update {
    max_parallel     = 1
    min_healthy_time = "5s"
  }

  group "sidecar" {
    network {
      port "api" {
        static = 4747
      }
      port "admin" {}
    }

    # Prometheus finds /metrics through this service.
    service {
      name     = "specgate"
      provider = "nomad"
      port     = "admin"

      check {
        type     = "http"
        path     = "/readyz"
        interval = "5s"
        timeout  = "3s"
      }
    }

    task "specgate" {
      driver = "docker"

      config {
        image           = var.image
        network_mode    = "host"
        readonly_rootfs = true
        cap_drop        = ["all"]
      }

      # The sidecar's own token is the task's identity, so there is no secret to hand out.
      identity {
        file = true
      }

      env {
        SPECGATE_NOMAD_UPSTREAM     = var.upstream
        SPECGATE_NOMAD_LISTEN       = "http://127.0.0.1:${NOMAD_PORT_api}"
        SPECGATE_NOMAD_INDEX        = var.index
        SPECGATE_NOMAD_SHARED       = "on"
        SPECGATE_NOMAD_TOKEN_FILE   = "${NOMAD_SECRETS_DIR}/nomad_token"
        SPECGATE_ADMIN_LISTEN       = "http://${NOMAD_ADDR_admin}"
        OTEL_EXPORTER_OTLP_ENDPOINT = var.otlp_endpoint
        OTEL_RESOURCE_ATTRIBUTES    = "host.name=${node.unique.name}"
      }

      # The default of 5 s would cut off writes in flight.
      kill_timeout = "10s"

      resources {
        cpu    = 200
        memory = 512
      }
    }
  }
}
