version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - lll
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard: # The layers of docs/architecture.md.
      rules:
        features:
          list-mode: lax
          files: ["!$test", "!**/cmd/**", "!**/test/**"]
          deny:
            - {pkg: github.com/nodewake/nodewake/internal/doctor, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/internal/explain, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/internal/provision$, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/internal/status, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/internal/stranded, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/internal/suggest, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/internal/wake, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/tagsync, desc: only cmd imports a feature}
            - {pkg: github.com/nodewake/nodewake/webhook, desc: only cmd imports a feature}
        base:
          list-mode: lax
          files:
            - "!$test"
            - "**/internal/{accelerator,autoscaler,catalog,cloud,config,daemon,fit,health,inventory,kube,nodemodel,registration,routing,steering,tagplan,text,workload}/**"
          deny:
            - {pkg: github.com/nodewake/nodewake/internal/cluster, desc: it is above the base}
            - {pkg: github.com/nodewake/nodewake/internal/verdict, desc: it is above the base}
        snapshot:
          list-mode: lax
          files: ["!$test", "**/internal/cluster/**"]
          deny:
            - {pkg: github.com/nodewake/nodewake/internal/verdict, desc: it is above the snapshot}
        kube:
          list-mode: lax
          files: ["!$test", "**/internal/kube/**"]
          deny:
            - {pkg: github.com/nodewake/nodewake/internal/daemon, desc: kube only talks to Kubernetes}
            - {pkg: github.com/nodewake/nodewake/internal/routing, desc: kube only talks to Kubernetes}
    lll:
      line-length: 140
    testifylint:
      disable:
        - float-compare # Metrics are floats that hold whole numbers.
        - require-error # A failed check of a result need not end the test.
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/nodewake/nodewake

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
