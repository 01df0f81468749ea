version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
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
