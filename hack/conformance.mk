.PHONY: e2e-conformance conformance-programs lint-specs

# The module in e2e/specs is large. With cgo off, its two programs and the linter all share one compilation.
conformance-programs:
	CGO_ENABLED=0 go -C e2e/specs test -c -vet=off -ldflags='-s -w' -o $(CURDIR)/bin/specs.test .
	CGO_ENABLED=0 go -C e2e/specs build -ldflags='-s -w' -o $(CURDIR)/bin/ k8s.io/kubernetes/test/images/agnhost

e2e-conformance: conformance-programs ## Run Kubernetes's own LoadBalancer specs (root; SPECS=quick, long, all or part of a name)
	go mod download
	@kubernetes=$$(hack/kubernetes.sh) && coredns=$$(hack/tool.sh coredns 1.8.4) && helm=$$(command -v "$(HELM)") && \
	PATH="$$kubernetes:$$coredns:$${helm%/*}:$$PATH" go test -C e2e/cluster/conformance -tags cluster -timeout=80m -v \
		-programs '$(CURDIR)/bin' -specs '$(or $(SPECS),quick)' $(TESTFLAGS)

lint-specs: ## Run go vet and golangci-lint on the e2e/specs module
	CGO_ENABLED=0 go -C e2e/specs vet ./...
	set -- $(GOLANGCI_LINT) && cd e2e/specs && CGO_ENABLED=0 "$$@" run ./...
