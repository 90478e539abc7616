.PHONY: e2e-cluster

# The image is built offline, from the module cache.
# Debian builds Prometheus without the Kubernetes discovery that the shipped scrape config uses.
# With no package argument, go test prints as it goes.
e2e-cluster: ## Test the image and the chart on real kubelets (root; see docs/development/cluster-test.md)
	go mod download
	go test -tags cluster ./e2e/cluster/sandbox
	@kubernetes=$$(hack/kubernetes.sh) && prometheus=$$(hack/tool.sh prometheus 2.34.0) && helm=$$(command -v "$(HELM)") && \
	PATH="$$kubernetes:$$prometheus:$${helm%/*}:$$PATH" go test -C e2e/cluster -tags cluster -timeout=40m -v $(TESTFLAGS)
