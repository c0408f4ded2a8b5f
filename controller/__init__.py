"""The controller: watches the cluster, asks the policy for a plan, and carries it out."""
