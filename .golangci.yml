version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # The layers of docs/architecture.md, from the bottom up. Each may import its own and those before it, and
    # anything from outside this module.
    depguard:
      rules:
        object:
          list-mode: lax
          files: ["**/internal/object/**", "**/internal/notify/**", "**/internal/fairlru/**", "**/pkg/apis/**", "!$test"]
          deny: [{pkg: fleetlens.io/fleetlens/, desc: "imports point down the layers of docs/architecture.md"}]
          allow:
            - fleetlens.io/fleetlens/internal/object/
            - fleetlens.io/fleetlens/pkg/apis/
        cache:
          list-mode: lax
          files: ["**/internal/cache/**", "!$test"]
          deny: [{pkg: fleetlens.io/fleetlens/, desc: "imports point down the layers of docs/architecture.md"}]
          allow:
            - fleetlens.io/fleetlens/internal/object/
            - fleetlens.io/fleetlens/pkg/apis/
        member:
          list-mode: lax
          files: ["**/internal/member/**", "!$test"]
          deny: [{pkg: fleetlens.io/fleetlens/, desc: "imports point down the layers of docs/architecture.md"}]
          allow:
            - fleetlens.io/fleetlens/internal/object/
            - fleetlens.io/fleetlens/internal/notify
            - fleetlens.io/fleetlens/internal/fairlru
            - fleetlens.io/fleetlens/pkg/apis/
            - fleetlens.io/fleetlens/internal/member
        query-and-config:
          list-mode: lax
          files: ["**/internal/query/**", "**/internal/config/**", "!$test"]
          deny: [{pkg: fleetlens.io/fleetlens/, desc: "imports point down the layers of docs/architecture.md"}]
          allow:
            - fleetlens.io/fleetlens/internal/object/
            - fleetlens.io/fleetlens/internal/notify
            - fleetlens.io/fleetlens/internal/fairlru
            - fleetlens.io/fleetlens/pkg/apis/
            - fleetlens.io/fleetlens/internal/cache
            - fleetlens.io/fleetlens/internal/member
            - fleetlens.io/fleetlens/internal/query/
        stores:
          list-mode: lax
          files: ["**/internal/ingest/**", "**/internal/index/opensearch/**", "**/internal/history/**", "!$test"]
          deny: [{pkg: fleetlens.io/fleetlens/, desc: "imports point down the layers of docs/architecture.md"}]
          allow:
            - fleetlens.io/fleetlens/internal/object/
            - fleetlens.io/fleetlens/internal/notify
            - fleetlens.io/fleetlens/internal/fairlru
            - fleetlens.io/fleetlens/pkg/apis/
            - fleetlens.io/fleetlens/internal/cache
            - fleetlens.io/fleetlens/internal/member
            - fleetlens.io/fleetlens/internal/query/
            - fleetlens.io/fleetlens/internal/config
            - fleetlens.io/fleetlens/internal/history
        fleet:
          list-mode: lax
          files: ["**/internal/fleet/**", "!$test"]
          deny: [{pkg: fleetlens.io/fleetlens/, desc: "imports point down the layers of docs/architecture.md"}]
          allow:
            - fleetlens.io/fleetlens/internal/object/
            - fleetlens.io/fleetlens/internal/notify
            - fleetlens.io/fleetlens/internal/fairlru
            - fleetlens.io/fleetlens/pkg/apis/
            - fleetlens.io/fleetlens/internal/cache
            - fleetlens.io/fleetlens/internal/member
            - fleetlens.io/fleetlens/internal/query/
            - fleetlens.io/fleetlens/internal/config
            - fleetlens.io/fleetlens/internal/ingest
            - fleetlens.io/fleetlens/internal/index/opensearch
            - fleetlens.io/fleetlens/internal/history
        features:
          list-mode: lax
          files: ["**/internal/api/**", "**/internal/source/**", "**/internal/index/worker/**", "**/pkg/proxy/**", "**/pkg/search/**", "**/pkg/fleet/**", "!$test"]
          deny:
            - {pkg: fleetlens.io/fleetlens/internal/cli, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/ui, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/mcp, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/server, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/agent, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/addon, desc: "add-ons are optional"}
        addons:
          list-mode: lax
          files: ["**/internal/addon/**", "!$test"]
          allow: [fleetlens.io/fleetlens/internal/server/servingcert] # it makes certificates, and knows nothing of the server
          deny:
            - {pkg: fleetlens.io/fleetlens/internal/cli, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/ui, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/mcp, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/server, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/fleet, desc: "declare an interface of what you need"}
        server:
          list-mode: lax
          files: ["**/internal/server/**", "**/internal/agent/**", "!$test"]
          deny:
            - {pkg: fleetlens.io/fleetlens/internal/cli, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/ui, desc: "it is a layer above"}
            - {pkg: fleetlens.io/fleetlens/internal/mcp, desc: "it is a layer above"}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(member\.Member\.Act|access\.Identity\.Send)$
          msg: it checks no write policy, so send through fleet.Caller.Send
        - pattern: ^fleet\.Privilege$
          msg: only the server's wiring hands out the unchecked fleet
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling # Close, Flush, Remove and printing
    rules:
      - {linters: [forbidigo], path: '_test\.go$'}
      - {linters: [forbidigo], path: '^internal/(member/access/|fleet/(send|privileged|live|fetch)\.go)', text: Act|Send}
      - {linters: [forbidigo], path: '^internal/server/[a-z_]+\.go', text: Privilege}

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - fleetlens.io/fleetlens

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
