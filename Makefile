VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/model/version/version.go)
IMAGE ?= localhost/clusterset:$(VERSION)
FUZZTIME ?= 5m
# These tests start programs, which Go's result cache knows nothing of.
SERVER_TEST := go test -C test -race -count=1 -timeout 40m
BENCH = go test -C test -race=false -timeout 120m -run '^$$' -bench '$(or $(ONLY),.)' -benchtime 1x

.PHONY: build demo check test test-unit test-e2e modules test-netns test-pods test-packaging test-image conformance bench fuzz lint vet image manifests dist

build: ## bin/coredns, bin/clusterset-controller and bin/kubectl-clusterset
	go build -o bin/ ./plugin/...

demo: ## two clusters on loopback that share a service, until Ctrl-C
	hack/tools.sh test
	go build -C test -o ../bin/demo ./demo
	bin/demo

check: lint vet test-unit ## the quick checks, which start no server

test: test-unit test-e2e

test-unit:
	go test -race -timeout 40m ./...
	go test -C test -race ./figures

test-e2e: ## the built binaries on real API servers
	hack/tools.sh test
	$(SERVER_TEST) -parallel 4 ./e2e

# The tests that need root have no network but their own, so what they compile is fetched first.
modules:
	go mod download
	go -C test mod download

test-netns: modules ## traffic through kube-proxy, and real resolvers; needs root
	hack/tools.sh test node
	$(SERVER_TEST) ./netns

test-pods: modules ## the tutorial and the install guide, on two clusters with real kubelets; needs root
	hack/tools.sh test node ingress
	$(SERVER_TEST) ./pods $(ARGS)

test-packaging: ## plugin.cfg, go install, the dist archive and the alert rules
	hack/tools.sh test alerts
	$(SERVER_TEST) ./packaging

test-image: modules ## builds the image and runs it; needs root and buildah
	$(SERVER_TEST) ./image

conformance: modules ## SIG Multicluster's suite; needs root
	hack/tools.sh test node
	$(SERVER_TEST) -v ./conformance $(ARGS)

bench: modules ## figures beside their goals, failing if one is past its guard; needs root, two cores and dnsperf
	hack/tools.sh test node
	status=0; $(BENCH) ./netns || status=1; $(BENCH) ./bench $(ARGS) && exit $$status

fuzz: ## each fuzz target for FUZZTIME
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzParse ./internal/dns/config
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzQuery ./internal/dns/answer
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzManifest ./internal/source
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzSavedState ./internal/source
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzPromises ./allocator
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzRouting ./allocator
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzPromises ./internal/controller
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzProbePromises ./internal/controller
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzHealth ./internal/controller

lint:
	hack/tools.sh lint
	.tools/bin/golangci-lint run ./...
	cd test && ../.tools/bin/golangci-lint run ./...

vet:
	go vet ./...
	go vet -C test ./...

image: ## IMAGE, for amd64 and arm64
	hack/image.sh $(IMAGE)

manifests: modules ## the chart's CRDs, from mcs-api; and deploy/manifests, from the chart
	hack/tools.sh test
	install -m 644 "$$(go list -m -f '{{.Dir}}' sigs.k8s.io/mcs-api)"/config/crd/*.yaml deploy/chart/files/crds
	hack/manifests.sh deploy/manifests

dist: ## all that a release publishes; needs buildah, unless ARCHES is empty
	hack/tools.sh test sbom
	hack/dist.sh $(VERSION)
