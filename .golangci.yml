version: "2"
linters:
  default: standard
  disable: [govet] # `make vet` runs it, and its pass over the dependencies is slow
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forcetypeassert
    - gocritic
    - gosec
    - intrange
    - lll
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
    depguard:
      # The layers of docs/architecture.md, from the top. Each imports only those below it.
      rules:
        below-cli:
          files: ["${config-path}/{internal/dns,internal/controller,cache,allocator,internal/source,internal/hub,internal/kube,internal/traffic,internal/model}/**", "${config-path}/*.go", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/cli, desc: imports only go down}
        below-dns:
          files: ["${config-path}/{internal/controller,cache,allocator,internal/source,internal/hub,internal/kube,internal/traffic,internal/model}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset$, desc: imports only go down}
            - {pkg: github.com/clusterset/clusterset/internal/dns, desc: imports only go down}
        below-controller:
          files: ["${config-path}/{cache,allocator,internal/source,internal/hub,internal/kube,internal/traffic,internal/model}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/controller, desc: imports only go down}
        below-snapshot-and-allocator:
          files: ["${config-path}/{internal/source,internal/hub,internal/kube,internal/traffic,internal/model}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/cache, desc: imports only go down}
            - {pkg: github.com/clusterset/clusterset/allocator, desc: imports only go down}
        below-source:
          files: ["${config-path}/{internal/hub,internal/kube,internal/traffic,internal/model}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: imports only go down}
        below-hub:
          files: ["${config-path}/{internal/kube,internal/traffic,internal/model}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/hub, desc: imports only go down}
        below-kube:
          files: ["${config-path}/{internal/traffic,internal/model}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/kube, desc: imports only go down}
        below-traffic:
          files: ["${config-path}/internal/model/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/traffic, desc: imports only go down}
        # What a layer may not know, although it lies below.
        plugin:
          files: ["${config-path}/*.go", "!$test"]
          deny:
            - {pkg: k8s.io/api, desc: internal/dns/backend does that for the plugin}
            - {pkg: k8s.io/client-go, desc: internal/dns/backend does that for the plugin}
            - {pkg: sigs.k8s.io/mcs-api, desc: internal/dns/backend does that for the plugin}
            - {pkg: github.com/clusterset/clusterset/internal/kube$, desc: internal/dns/backend does that for the plugin}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: internal/dns/backend does that for the plugin}
            - {pkg: github.com/clusterset/clusterset/internal/dns/jobs, desc: internal/dns/backend does that for the plugin}
            - {pkg: github.com/clusterset/clusterset/allocator, desc: internal/dns/backend does that for the plugin}
        lookup:
          files: ["${config-path}/{cache,internal/dns/answer}/**", "!$test"]
          deny:
            - {pkg: k8s.io/api, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: k8s.io/client-go, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: sigs.k8s.io/mcs-api, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: github.com/clusterset/clusterset/internal/kube, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: the snapshot and the lookup know nothing of Kubernetes}
        config:
          files: ["${config-path}/internal/dns/config/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/allocator, desc: parsing starts nothing and builds nothing}
            - {pkg: github.com/clusterset/clusterset/cache, desc: parsing starts nothing and builds nothing}
            - {pkg: github.com/clusterset/clusterset/internal/dns/answer, desc: parsing starts nothing and builds nothing}
        cli:
          files: ["${config-path}/{internal/cli,plugin/kubectl-clusterset}/**"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/controller, desc: what they share lives below both}
        no-dns:
          files: ["${config-path}/{allocator,internal/controller,internal/source,plugin/clusterset-controller}/**", "!$test"]
          deny:
            - {pkg: github.com/miekg/dns, desc: only the plugin and the commands know of DNS}
            - {pkg: github.com/coredns, desc: only the plugin and the commands know of DNS}
            - {pkg: github.com/clusterset/clusterset/cache, desc: only the plugin and the commands know of DNS}
            - {pkg: github.com/clusterset/clusterset/internal/dns, desc: only the plugin and the commands know of DNS}
        controller:
          files: ["${config-path}/{internal/controller,plugin/clusterset-controller}/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/allocator, desc: the controller shares only imports and slices with the plugin}
        allocator:
          files: ["${config-path}/allocator/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go/util/workqueue, desc: use internal/kube/reconcile}
            - {pkg: k8s.io/client-go/tools/leaderelection, desc: use internal/kube/reconcile}
            - {pkg: k8s.io/client-go/tools/record, desc: use internal/kube/reconcile}
        reconcile:
          files: ["${config-path}/internal/kube/reconcile/**", "!$test"]
          deny:
            - {pkg: net/netip, desc: the loop knows nothing of addresses or exports}
            - {pkg: sigs.k8s.io/mcs-api, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/internal/model/pool, desc: the loop knows nothing of addresses or exports}
        # These stay pure.
        merge:
          files: ["${config-path}/internal/hub/merge/**", "!$test"]
          list-mode: strict
          allow:
            [cmp, fmt, maps, slices, strings, k8s.io/utils/ptr, sigs.k8s.io/mcs-api/pkg/apis,
            github.com/clusterset/clusterset/internal/hub/exported, github.com/clusterset/clusterset/internal/model$,
            github.com/clusterset/clusterset/internal/model/marks]
        traffic:
          files: ["${config-path}/internal/traffic/**", "!$test"]
          list-mode: strict
          allow: [cmp, fmt, iter, maps, net/netip, slices, strings, github.com/clusterset/clusterset/internal/model$]
    lll:
      line-length: 140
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
      # Some of their inputs are whole files in one string.
      - path: _test\.go
        linters: [lll]
        source: '["`]'
formatters:
  enable: [gofmt, golines]
  settings:
    golines: {max-len: 140, tab-len: 1, reformat-tags: false, chain-split-dots: false}
