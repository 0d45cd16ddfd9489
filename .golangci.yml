version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - lll
    - misspell
    - nilerr
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Each group of internal/ imports only those before it, in the order of CONTRIBUTING.md. Tests may import any.
    depguard:
      rules:
        before-model:
          files: ["**/internal/base/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/model, desc: it comes later in the order of groups}
        before-content:
          files: ["**/internal/base/**", "**/internal/model/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/content, desc: it comes later in the order of groups}
        before-ingest:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/ingest, desc: it comes later in the order of groups}
        before-store:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/store, desc: it comes later in the order of groups}
        before-tasks:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/tasks, desc: it comes later in the order of groups}
        before-query:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "**/internal/tasks/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/query, desc: it comes later in the order of groups}
        before-alerting:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "**/internal/tasks/**", "**/internal/query/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/alerting, desc: it comes later in the order of groups}
        before-web:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "**/internal/tasks/**", "**/internal/query/**", "**/internal/alerting/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/web, desc: it comes later in the order of groups}
        before-mcp:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "**/internal/tasks/**", "**/internal/query/**", "**/internal/alerting/**", "**/internal/web/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/mcp, desc: it comes later in the order of groups}
        before-app:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "**/internal/tasks/**", "**/internal/query/**", "**/internal/alerting/**", "**/internal/web/**", "**/internal/mcp/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/app, desc: it comes later in the order of groups}
        before-dev:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "**/internal/tasks/**", "**/internal/query/**", "**/internal/alerting/**", "**/internal/web/**", "**/internal/mcp/**", "**/internal/app/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/dev, desc: it comes later in the order of groups}
        no-store:
          files: ["**/detectors/**", "**/guard/**", "**/internal/mcp/**", "**/processors/**", "**/dashboards/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/store, desc: this code must work without a store}
        gjson:
          files: ["$all", "!**/internal/ingest/dialect/**", "!$test"]
          deny:
            - {pkg: github.com/tidwall/gjson, desc: it is for picking paths out of spans' content; use encoding/json or base/rawjson}
        no-dev:
          files: ["**/cmd/toolvigil/**", "**/collector/**", "**/detectors/**", "**/guard/**", "**/processors/**", "**/dashboards/**", "**/schemas/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/internal/dev, desc: the product ships without it}
        below-the-top-level:
          files: ["**/internal/base/**", "**/internal/model/**", "**/internal/content/**", "**/internal/ingest/**", "**/internal/store/**", "**/internal/tasks/**", "**/internal/query/**", "!$test"]
          deny:
            - {pkg: github.com/toolvigil/toolvigil/detectors, desc: it is built on this group}
            - {pkg: github.com/toolvigil/toolvigil/guard, desc: it is built on this group}
            - {pkg: github.com/toolvigil/toolvigil/collector, desc: it is built on this group}
            - {pkg: github.com/toolvigil/toolvigil/processors, desc: it is built on this group}
            - {pkg: github.com/toolvigil/toolvigil/dashboards, desc: it is built on this group}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '\.Skip(f|Now)?$'
          pkg: '^testing$'
          msg: skip through internal/dev/testenv, which gives the reason and fails in CI
        - pattern: '^testing\.Short$'
          msg: call testenv.Slow, so that the quick form says what it left out
    lll:
      line-length: 140
    misspell:
      mode: restricted
  exclusions:
    presets:
      - std-error-handling
    rules:
      - {linters: [forbidigo], path: internal/dev/testenv/}
      # A struct tag cannot be broken.
      - {linters: [lll], source: '`(json|yaml):"'}

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/toolvigil/toolvigil
