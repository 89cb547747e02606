version: "2"

run:
  timeout: 15m
  build-tags: [kubernetes, vm]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
    - zerologlint
  settings:
    depguard:
      # An import points only down the table in docs/explanation/architecture.md. Tests may import upwards.
      # Each rule denies all of this module but what it allows. A name is a prefix unless it ends in $.
      rules:
        cmd:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/front/cli
          deny: &ours
            - pkg: github.com/warmpool/warmpool/
              desc: an import points only down the table in docs/explanation/architecture.md
        front:
          list-mode: lax
          files: ["${base-path}/internal/front/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/front
            - github.com/warmpool/warmpool/internal/service
            - github.com/warmpool/warmpool/script
            - github.com/warmpool/warmpool/pool
            - github.com/warmpool/warmpool/internal/workspace/store
            - github.com/warmpool/warmpool/container
            - github.com/warmpool/warmpool/internal/sandbox/archive
            - github.com/warmpool/warmpool/internal/wholefile
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
          deny: *ours
        service:
          list-mode: lax
          files: ["${base-path}/internal/service/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/service
            - github.com/warmpool/warmpool/script
            - github.com/warmpool/warmpool/pool
            - github.com/warmpool/warmpool/internal/workspace/store
            - github.com/warmpool/warmpool/container
            - github.com/warmpool/warmpool/internal/sandbox/wire
            - github.com/warmpool/warmpool/internal/sandbox/judge
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
          deny: *ours
        script:
          list-mode: lax
          files: ["${base-path}/script/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/pool$
            - github.com/warmpool/warmpool/container$
            - github.com/warmpool/warmpool/internal/sandbox/python
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
          deny: *ours
        pool:
          list-mode: lax
          files: ["${base-path}/pool/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/pool
            - github.com/warmpool/warmpool/internal/workspace
            - github.com/warmpool/warmpool/internal/capacity
            - github.com/warmpool/warmpool/container$
            - github.com/warmpool/warmpool/container/docker
            - github.com/warmpool/warmpool/internal/sandbox
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
            - github.com/warmpool/warmpool/internal/capability
          deny: *ours
        workspace:
          list-mode: lax
          files: ["${base-path}/internal/workspace/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/workspace/store
            - github.com/warmpool/warmpool/internal/workspace/tarball
            - github.com/warmpool/warmpool/internal/capacity
            - github.com/warmpool/warmpool/container$
            - github.com/warmpool/warmpool/internal/sandbox
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
            - github.com/warmpool/warmpool/internal/capability
          deny: *ours
        store:
          list-mode: lax
          files: ["${base-path}/internal/workspace/store/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/sandbox
          deny: *ours
        engines:
          list-mode: lax
          files: ["${base-path}/container/*/*.go", "!$test"]
          allow:
            - github.com/warmpool/warmpool/container$
            - github.com/warmpool/warmpool/internal/sandbox
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
            - github.com/warmpool/warmpool/internal/capability
          deny: *ours
        container:
          list-mode: lax
          files: ["${base-path}/container/*.go", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/sandbox
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
            - github.com/warmpool/warmpool/internal/capability
          deny: *ours
        guest:
          list-mode: lax
          files: ["${base-path}/internal/guest/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/guest
            - github.com/warmpool/warmpool/internal/sandbox/wire
            - github.com/warmpool/warmpool/internal/sandbox/accounts
            - github.com/warmpool/warmpool/internal/sandbox/archive
            - github.com/warmpool/warmpool/internal/sandbox/fstree
            - github.com/warmpool/warmpool/internal/sandbox/layer
            - github.com/warmpool/warmpool/internal/sandbox/paths
            - github.com/warmpool/warmpool/demux
            - github.com/warmpool/warmpool/internal/capability
          deny: *ours
        sandbox:
          list-mode: lax
          files: ["${base-path}/internal/sandbox/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/sandbox
            - github.com/warmpool/warmpool/security
            - github.com/warmpool/warmpool/demux
            - github.com/warmpool/warmpool/internal/capability
          deny: *ours
        security:
          list-mode: lax
          files: ["${base-path}/security/**", "!$test"]
          allow:
            - github.com/warmpool/warmpool/internal/capability
          deny: *ours
        leaves:
          list-mode: lax
          files: ["${base-path}/demux/**", "${base-path}/internal/capability/**", "${base-path}/internal/capacity/**", "${base-path}/internal/wholefile/**", "!$test"]
          deny: *ours
        light:
          list-mode: lax
          files: ["$all", "!$test", "!${base-path}/internal/front/**", "!${base-path}/internal/service/client/**", "!${base-path}/container/kubernetes/**", "!${base-path}/integration/**", "!${base-path}/examples/**"]
          deny:
            - { pkg: k8s.io, desc: &light "a program that imports only pool links no server, MCP or Kubernetes code" }
            - { pkg: github.com/danielgtaylor/huma, desc: *light }
            - { pkg: github.com/coder/websocket, desc: *light }
            - { pkg: github.com/prometheus, desc: *light }
            - { pkg: github.com/modelcontextprotocol, desc: *light }
    gocritic:
      disabled-checks: [appendAssign, ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
  exclusions:
    # Close, Flush, Remove and printing: there is seldom anything to do about their errors.
    presets: [std-error-handling]
    rules:
      # Doc comments are required where users read them.
      - path: ^internal/
        linters: [revive]
        text: "^exported: exported .* should have comment"

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
