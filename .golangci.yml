version: "2"
linters:
  default: standard
  disable: [govet] # `make vet` runs it, and its pass over the dependencies is slow
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forcetypeassert
    - gocritic
    - gosec
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gosec:
      excludes: [G304, G703] # every path here is one that the operator names
    misspell:
      ignore-rules: [transferer] # CoreDNS's name for the interface
    thelper:
      tb: {name: false}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests run programs, write files and draw seeded numbers on purpose, and a wrong type there fails the test.
      - path: (_test\.go|^test/)
        linters: [gosec, forcetypeassert]
formatters:
  enable: [gofmt]
