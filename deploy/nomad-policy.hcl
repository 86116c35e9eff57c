# All that --nomad-shared needs: its locks and notes, which are in the default namespace whatever the job's is.
#
#   nomad acl policy apply -namespace default -job specgate specgate deploy/nomad-policy.hcl
namespace "default" {
  variables {
    path "specgate/*" {
      capabilities = ["read", "write", "destroy"]
    }
  }
}
