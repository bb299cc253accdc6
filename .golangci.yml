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
      rules:
        plugin:
          files: ["${config-path}/*.go", "!$test"]
          deny:
            - {pkg: k8s.io/api, desc: the plugin knows nothing of Kubernetes objects}
            - {pkg: k8s.io/client-go, desc: the plugin knows nothing of Kubernetes objects}
            - {pkg: sigs.k8s.io/mcs-api, desc: the plugin knows nothing of Kubernetes objects}
            - {pkg: github.com/clusterset/clusterset/internal/kube, desc: the plugin knows nothing of Kubernetes objects}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: the plugin knows nothing of Kubernetes objects}
            - {pkg: github.com/clusterset/clusterset/internal/jobs, desc: internal/backend decides what outlives a reload}
            - {pkg: github.com/clusterset/clusterset/allocator, desc: internal/backend decides what outlives a reload}
        lookup:
          files: ["${config-path}/cache/**", "**/internal/answer/**", "!$test"]
          deny:
            - {pkg: k8s.io/api, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: k8s.io/client-go, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: sigs.k8s.io/mcs-api, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: github.com/clusterset/clusterset/internal/kube, desc: the snapshot and the lookup know nothing of Kubernetes}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: the snapshot and the lookup know nothing of Kubernetes}
        allocator:
          files: ["${config-path}/allocator/**", "!$test"]
          deny:
            - {pkg: github.com/miekg/dns, desc: the allocator knows nothing of DNS}
            - {pkg: github.com/coredns, desc: the allocator knows nothing of DNS}
            - {pkg: github.com/clusterset/clusterset/internal/answer, desc: the allocator knows nothing of DNS}
            - {pkg: github.com/clusterset/clusterset/cache, desc: the allocator knows nothing of DNS}
            - {pkg: k8s.io/client-go/util/workqueue, desc: use internal/reconcile}
            - {pkg: k8s.io/client-go/tools/leaderelection, desc: use internal/reconcile}
            - {pkg: k8s.io/client-go/tools/record, desc: use internal/reconcile}
        source:
          files: ["**/internal/source/**", "!$test"]
          deny:
            - {pkg: github.com/miekg/dns, desc: the source knows nothing of DNS messages}
            - {pkg: github.com/coredns, desc: the source knows nothing of DNS messages}
            - {pkg: github.com/clusterset/clusterset/internal/answer, desc: the source knows nothing of DNS messages}
        kube:
          files: ["**/internal/kube/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/internal/marks, desc: clients and informers know nothing of our objects}
            - {pkg: github.com/clusterset/clusterset/internal/ledger, desc: clients and informers know nothing of our objects}
            - {pkg: github.com/clusterset/clusterset/internal/hub, desc: clients and informers know nothing of our objects}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: clients and informers know nothing of our objects}
        reconcile:
          files: ["**/internal/reconcile/**", "!$test"]
          deny:
            - {pkg: net/netip, desc: the loop knows nothing of addresses or exports}
            - {pkg: sigs.k8s.io/mcs-api, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/allocator, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/internal/ledger, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/internal/hub, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/internal/mcs, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/internal/exported, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/internal/pool, desc: the loop knows nothing of addresses or exports}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: the loop knows nothing of addresses or exports}
        hub:
          files: ["**/internal/hub/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/allocator, desc: the hub's formats know nothing of a member's own API server}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: the hub's formats know nothing of a member's own API server}
            - {pkg: github.com/clusterset/clusterset/internal/reconcile, desc: the hub's formats know nothing of a member's own API server}
        mcs:
          files: ["**/internal/mcs/**", "**/internal/exported/**", "**/plugin/clusterset-controller/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/allocator, desc: the controller shares only imports and slices with the plugin}
            - {pkg: github.com/clusterset/clusterset/cache, desc: the controller shares only imports and slices with the plugin}
            - {pkg: github.com/clusterset/clusterset/internal/source, desc: the controller shares only imports and slices with the plugin}
            - {pkg: github.com/clusterset/clusterset/internal/answer, desc: the controller shares only imports and slices with the plugin}
            - {pkg: github.com/miekg/dns, desc: the controller shares only imports and slices with the plugin}
            - {pkg: github.com/coredns, desc: the controller shares only imports and slices with the plugin}
        merge:
          files: ["**/internal/mcs/merge/**", "!$test"]
          list-mode: strict
          allow: [cmp, fmt, slices, strings, sigs.k8s.io/mcs-api/pkg/apis, github.com/clusterset/clusterset/internal/exported] # so it stays pure
        config:
          files: ["**/internal/config/**", "!$test"]
          deny:
            - {pkg: github.com/clusterset/clusterset/allocator, desc: parsing starts nothing and builds nothing}
            - {pkg: github.com/clusterset/clusterset/cache, desc: parsing starts nothing and builds nothing}
            - {pkg: github.com/clusterset/clusterset/internal/answer, desc: parsing starts nothing and builds nothing}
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
