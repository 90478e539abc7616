.PHONY: e2e-interop lint-interop

# KWOK is built first, so that no test's patience is spent on the compiler.
e2e-interop: ## Test beside real Karpenter, Cluster API, external-dns and others
	@hack/kubernetes.sh >/dev/null
	go -C e2e/interop tool kwok --version
	export HELM="$(HELM)" && cd e2e/interop && $(E2E_TEST) . $(RESULTS)

lint-interop: ## Run go vet and golangci-lint on the e2e/interop module
	go -C e2e/interop vet ./...
	set -- $(GOLANGCI_LINT) && cd e2e/interop && "$$@" run ./...
