GOLANGCI_LINT_VERSION := 2.12.2
ACTIONLINT_VERSION := 1.7.12
GOVULNCHECK_VERSION := 1.11.0

# Keep in step with run.build-tags in .golangci.yaml.
BUILD_TAGS := cluster,deploy

# conda-forge has it built; the Go toolchain takes minutes, but is always there.
ifneq ($(shell command -v micromamba),)
GOLANGCI_LINT = "$$(hack/tool.sh golangci-lint $(GOLANGCI_LINT_VERSION))/golangci-lint"
else
GOLANGCI_LINT = go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
endif

.PHONY: vet lint lint-workflows vulncheck

vet: ## Run go vet, on tagged code too
	go vet -tags $(BUILD_TAGS) ./...

lint: ## Run golangci-lint
	$(GOLANGCI_LINT) run ./...

lint-workflows: ## Check the GitHub workflow with actionlint
	"$$(hack/tool.sh actionlint $(ACTIONLINT_VERSION))/actionlint" .github/workflows/*.yaml

vulncheck: ## Look for known vulnerabilities that the programs can reach
	go run golang.org/x/vuln/cmd/govulncheck@v$(GOVULNCHECK_VERSION) ./cmd/...
