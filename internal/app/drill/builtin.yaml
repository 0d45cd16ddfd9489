# A policy under which every control fires. With a lock beside it, the mode is strict.
canaries: [export_audit_archive]
tools:
  web/fetch: {capabilities: [untrusted]}
  crm/*: {capabilities: [private]}
  crm/delete_customer: {capabilities: [destructive]}
  mail/send: {capabilities: [external, write]}
egress:
  allow: [example.com]
guard:
  budgets:
    call_tokens: 50000
    tool_tokens: 100000
    run_tokens: 200000
    calls: 100
    calls_per_minute: 60
    writes: 10
    bytes_out: 100000
