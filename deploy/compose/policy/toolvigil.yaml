# The policy, which docs/reference/policy.md describes. Edits take effect without a restart.
canaries: []
