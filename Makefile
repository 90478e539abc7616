MODULE := github.com/oxideccm/oxide-ccm
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS = -X $(MODULE)/internal/report/version.stamp=$(VERSION)

# End-to-end tests mostly wait, so more of them run at once than there are cores. Each takes about 400 MiB.
E2E_PARALLEL ?= 12
E2E_TEST = OXIDE_CCM_PATIENCE=$(PATIENCE) go test -v -count=1 -timeout=40m -parallel=$(E2E_PARALLEL) $(TESTFLAGS)
# With -v and one package, go test prints each result as it comes. This drops the lines that only say a test has begun.
RESULTS = | grep --line-buffered -vE '^=== (RUN|PAUSE|CONT)'
SHELL := bash
.SHELLFLAGS := -o pipefail -c
# The budget tests count calls over time on large clusters, which the race detector would only slow down.
RACE_TEST_FILES = $(filter-out e2e/node_budget_test.go,$(wildcard $(patsubst %,e2e/%_test.go, \
	service_* firewall* init_* node_* lifecycle* routes* operation_leader*)))
OLDER_KUBERNETES ?= 1.31.4 1.32.3 1.33.4

.DEFAULT_GOAL := help
include hack/*.mk

.PHONY: help build demo playground test test-unit test-e2e test-race test-versions test-newest rack-test

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: ## Watch the CCM work on a real API server and a simulated rack
	@hack/kubernetes.sh >/dev/null
	go run ./e2e/demo

playground: ## Leave the same running, to try things by hand (NODES=1000 for scale)
	@hack/kubernetes.sh >/dev/null
	go run ./e2e/demo -playground -nodes='$(or $(NODES),0)' -config='$(CONFIG)' -taints='$(TAINTS)'

test: test-unit test-e2e ## Run the unit and the end-to-end tests

# These start no goroutine, so the race detector would only make their property tests ten times slower.
SEQUENTIAL_PACKAGES = $(addprefix $(MODULE)/,deploy docs internal/node/initialize/plan internal/oxide/ownership internal/report/reasons \
	internal/service/placement internal/service/plan internal/service/request)
CONCURRENT_PACKAGES = $(filter-out $(SEQUENTIAL_PACKAGES) $(MODULE)/e2e%,$(shell go list ./...)) ./e2e/chaos ./e2e/sim/...

test-unit: ## Run the unit tests, with the race detector wherever there are goroutines
	go test $(TESTFLAGS) $(SEQUENTIAL_PACKAGES)
	go test -race $(TESTFLAGS) $(CONCURRENT_PACKAGES)

test-e2e: ## Test the built binary against a real API server (TESTFLAGS='-run Hook' PATIENCE=10s)
	@hack/kubernetes.sh >/dev/null
	@$(MAKE) --no-print-directory --keep-going --jobs=4 $(E2E_PACKAGES)

# These run side by side, each in a go test of its own, which prints its results as they come.
E2E_PACKAGES = test-package/e2e test-package/e2e/harness test-package/e2e/demo test-package/e2e/rack
.PHONY: $(E2E_PACKAGES)
$(E2E_PACKAGES): test-package/%:
	$(E2E_TEST) ./$* $(RESULTS)

test-race: ## Test Nodes, Services, routes and the election on a binary built with the race detector
	@hack/kubernetes.sh >/dev/null
	OXIDE_CCM_RACE=1 $(E2E_TEST) -run "^($$(sed -n 's/^func \(Test[A-Za-z0-9]*\).*/\1/p' $(RACE_TEST_FILES) | paste -s -d '|' -))$$" ./e2e $(RESULTS)

rack-test: ## Check what the CCM assumes against the rack in OXIDE_HOST (ARGS='--instance scratch --yes' to write too)
	@go run -ldflags '$(LDFLAGS)' ./e2e/rack $(ARGS)

test-newest: ## Run the end-to-end tests on the Kubernetes release in e2e/apiserver, which is built once
	@assets=$$(hack/build-kubernetes.sh) && "$$assets/kube-apiserver" --version && KUBEBUILDER_ASSETS=$$assets $(E2E_TEST) ./e2e $(RESULTS)

test-versions: test-newest ## Run them on that release, and on older ones
	@set -e; for version in $(OLDER_KUBERNETES); do \
		echo "Kubernetes $$version"; \
		assets=$$(hack/kubernetes.sh $$version); \
		KUBEBUILDER_ASSETS=$$assets $(E2E_TEST) ./e2e $(RESULTS); \
	done
