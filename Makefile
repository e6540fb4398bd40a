# Flags for go test, such as TESTFLAGS='-run Watch -v'.
TESTFLAGS ?=
# Flags for make bench, such as BENCHFLAGS='-run list -scale 0.1'.
BENCHFLAGS ?=
# The platforms that make dist builds for.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
# The platforms that make image builds for. IMAGE names the image, and PUSH=1 pushes it.
IMAGE_PLATFORMS ?= linux/amd64 linux/arm64
# Flags for Playwright, such as UIFLAGS='--grep shell'.
UIFLAGS ?=
# How long make soak runs.
DURATION ?= 30m
# The minors that make test-skew gives its members in turn, and those of kubectl, with a run for each.
SKEW_MEMBERS ?= 1.29,1.34
SKEW_KUBECTL ?= 1.29 1.34

# The end-to-end tests run a binary that go test does not know about, so their results must not be cached.
# make verify runs go vet, which would otherwise analyse every dependency once more for the race detector.
E2E := go test -race -vet=off -count=1
# go test runs as many packages at once as there are processors, each with a fleet of its own. This bounds the tests
# that run at once in each package: with more, members on two cores miss the second that they get for an access review.
PARALLEL := -parallel=4

.NOTPARALLEL:
.PHONY: help build image dist generate tools stored-index ui verify test test-unit test-e2e test-skew test-volume test-judgement test-history test-rollout test-agent test-index test-ui test-mcp test-node test-all soak bench demo

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/fleetlens
	go build -o bin/fleetlens ./cmd/fleetlens

image: ## Build the image IMAGE as an archive in dist, without Docker; PUSH=1 also pushes it
	hack/dist.sh --image $(IMAGE_PLATFORMS)

dist: ## Build a release in dist: an archive for each of PLATFORMS, the image and the chart
	hack/dist.sh $(PLATFORMS)

generate: ## Regenerate clients, OpenAPI and CRDs from pkg/apis, the manifests from the chart, and the catalogue of problems
	hack/update-codegen.sh
	hack/update-manifests.sh
	go run ./hack/catalogue

tools: ## Provide the programs that the tests run
	hack/tools.sh etcd kubernetes controllers helm stern

# The tests would provide these themselves, but a first build of Kubernetes can outlast their time limits.
test-unit test-e2e: tools

stored-index: ## Check that an index which an earlier release wrote still opens, against a real OpenSearch
	go test -vet=off -count=1 -tags=opensearch -run=StoredIndex ./test/compat

test-index: stored-index

ui: ## Format the dashboard's source, and build it into internal/ui/dist
	hack/update-ui.sh

verify: ## Lint, vet, check that generated files, the dashboard and go.mod are current, and that pkg breaks no program
	@! git ls-files -z | xargs -0 du -k | awk '$$1 > 2048 { print $$2 " is over 2 MiB: is it the output of a build?" }' | grep .
	hack/tools.sh golangci-lint
	.tools/bin/golangci-lint run --build-tags=opensearch,node ./...
	go vet ./...
	test/compat/api.sh
	hack/update-codegen.sh --verify
	hack/update-manifests.sh --verify
	hack/update-ui.sh --verify
	go mod tidy -diff
	cd hack/image && ../../.tools/bin/golangci-lint run ./... && go vet ./... && go mod tidy -diff
	cd examples/embed && ../../.tools/bin/golangci-lint run ./... && go vet ./... && go mod tidy -diff

# The tests of freshness mostly wait, so they run beside the unit tests. The build comes first, or each would make it.
# The two longest packages start first, so that neither is left to run alone at the end.
test: tools ## Run the unit and end-to-end tests, with the race detector
	go build -race ./...
	$(E2E) $(PARALLEL) -timeout=30m ./test/e2e/freshness $(TESTFLAGS) & freshness=$$!; \
		$(MAKE) test-unit; unit=$$?; wait $$freshness && exit $$unit
	$(E2E) $(PARALLEL) -timeout=30m ./test/e2e/chart ./test/e2e/faults $$(go list -race ./test/e2e/... | grep -v /freshness) $(TESTFLAGS)

test-unit: ## Run the unit tests alone
	go test -race -vet=off $$(go list ./... | grep -v -e /test/e2e -e /test/index) $(TESTFLAGS)
	go -C hack/image test -vet=off -count=1 ./... $(TESTFLAGS)

test-e2e: ## Run the end-to-end tests alone
	$(E2E) $(PARALLEL) -timeout=30m ./test/e2e/... $(TESTFLAGS)

# make test looks for races. These runs go without the detector, and take the packages in which versions matter.
test-skew: ## Run the end-to-end tests on members of 1.29 and 1.34, with kubectl of each
	for kubectl in $(SKEW_KUBECTL); do \
		FLEETLENS_MEMBER_VERSIONS=$(SKEW_MEMBERS) FLEETLENS_KUBECTL_VERSION=$$kubectl \
			go test -vet=off -count=1 $(PARALLEL) -timeout=20m ./test/e2e/api/... $(TESTFLAGS) || exit; \
	done

test-volume: ## Run the tests of memory and of isolation under load, which are too slow with the race detector
	go test -vet=off -count=1 -v ./test/e2e/volume $(TESTFLAGS)

test-judgement: ## Run the tests of problems, check and the inventory, against real controllers
	go test -vet=off -count=1 $(PARALLEL) ./test/e2e/judgement $(TESTFLAGS)

test-history: ## Run the tests of the record of changes, with restarts, kills and a disk that fails
	go test -vet=off -count=1 ./internal/history ./test/e2e/history $(TESTFLAGS)

test-rollout: ## Run the tests of diff, apply and revert, and the manual's incident, against real controllers
	go test -vet=off -count=1 $(PARALLEL) ./test/e2e/rollout $(TESTFLAGS)

test-agent: ## Run the tests of members that have agents, with cut tunnels, new leaders and a host that asks too much
	go test -vet=off -count=1 ./test/e2e/agent $(TESTFLAGS)

test-index: ## Run the tests of indexed kinds, against a real OpenSearch
	hack/update-ui.sh --install
	$(E2E) -parallel=16 -timeout=20m ./test/index $(TESTFLAGS)

test-ui: ## Drive the dashboard in Chromium, against a real fleet
	hack/update-ui.sh --install
	hack/tools.sh helm
	go run ./test/dashboard $(UIFLAGS)

test-mcp: ## Ask fleetlens mcp with npm's client, on the demo's fleet
	hack/update-ui.sh --install
	go run ./test/mcp $(UIFLAGS)

# The first run compiles the image's program, which shares nothing with other builds.
test-node: ## Run the image, the chart and the manual's commands on real nodes; needs Linux and root
	go test -vet=off -count=1 -tags=node -parallel=8 -timeout=30m ./test/node $(TESTFLAGS)

test-all: test test-skew test-volume test-judgement test-history test-rollout test-agent test-index test-ui test-mcp test-node ## Run every suite

soak: ## Run the fault test for DURATION (30m)
	@grep -rq '^func Test[A-Za-z]*Soak' test/e2e/faults || { echo 'test/e2e/faults has no test named *Soak*' >&2; exit 1; }
	FLEETLENS_SOAK=$(DURATION) $(E2E) -timeout=0 -run=Soak -v ./test/e2e/faults $(TESTFLAGS)

bench: ## Measure the server against its targets, and print a table
	@go build -o .tools/bin/bench ./test/bench
	@exec .tools/bin/bench $(BENCHFLAGS)

demo: ## Start a fleet of three clusters to try kubectl and the dashboard on
	@go build -o .tools/bin/demo ./hack/demo
	@exec .tools/bin/demo
