version: "2"

run:
  relative-path-mode: cfg
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam]

  exclusions:
    presets: [std-error-handling]
    rules:
      # The import rules protect what the library's users compile.
      - linters: [depguard]
        path: (^(bench|examples)/|_test\.go$)

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    depguard:
      rules:
        go-redis:
          files: [$all, "!**/driver/goredisdriver/**", "!**/internal/redistest/**", "!**/internal/testserver/**"]
          deny:
            - { pkg: github.com/redis/go-redis, desc: only its driver imports a client }
        rueidis:
          files: [$all, "!**/driver/rueidisdriver/**", "!**/internal/redistest/**", "!**/internal/testserver/**"]
          deny:
            - { pkg: github.com/redis/rueidis, desc: only its driver imports a client }
        opentelemetry:
          files: [$all, "!**/otelhook/**"]
          deny:
            - { pkg: go.opentelemetry.io, desc: only otelhook imports OpenTelemetry }
        testcontainers:
          files: [$all, "!**/internal/testserver/**"]
          deny:
            - { pkg: github.com/testcontainers, desc: only internal/testserver starts containers }
            - { pkg: github.com/moby, desc: only internal/testserver starts containers }
        one-way:
          files: [$all, "!**/internal/redistest/**", "!**/internal/testserver/**", "!**/internal/drill/**"]
          deny:
            - { pkg: github.com/redislua/redislua/lock$, desc: no package of the library imports a feature }
            - { pkg: github.com/redislua/redislua/getorlock$, desc: no package of the library imports a feature }
            - { pkg: github.com/redislua/redislua/bloomlua$, desc: no package of the library imports a feature }
            - { pkg: github.com/redislua/redislua/driver/, desc: the user chooses the driver }
            - { pkg: github.com/redislua/redislua/otelhook$, desc: the user chooses the hook }
            - { pkg: github.com/redislua/redislua/internal/redistest, desc: it is for tests }
            - { pkg: github.com/redislua/redislua/internal/testserver, desc: it is for tests }
