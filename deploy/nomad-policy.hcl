# All that a sidecar's own token needs: the locks and notes of jobs, which are in the default namespace whatever the job's is.
#
#   nomad acl policy apply -namespace default -job specgate specgate deploy/nomad-policy.hcl
namespace "default" {
  variables {
    path "specgate/locks/*" {
      capabilities = ["read", "write", "destroy"]
    }
    path "specgate/notes/*" {
      capabilities = ["read", "write", "destroy"]
    }
  }
}
