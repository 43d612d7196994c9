version: "2"

run:
  build-tags: [interop]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - mirror
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Whoever owns the writer checks it once; checking every line would bury the code.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    govet:
      enable: [nilness, sortslice, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB,*rapid.T" }]
        - name: context-keys-type
        - name: dot-imports
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: use-any
        - name: var-declaration
        - name: var-naming
  exclusions:
    rules:
      # What is public is promised, so it is documented. Inside, a good name needs no comment that repeats it.
      - path: (^|/)internal/
        linters: [revive]
        text: "^exported: .*should have comment"
      # Plumbing is marked as deprecated to warn other programs off it. Klamm's own packages are what it is for.
      - linters: [staticcheck]
        text: "^SA1019: .*This is plumbing of"
      - path: _test\.go$
        linters: [errcheck]
        source: defer .*\.Close\(\)

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [klamm]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
