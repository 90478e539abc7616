.PHONY: bench

bench: build ## Measure the CCM (ONLY=regexp ROUNDS=n BASELINE=path BASELINE_FLAGS=... PLOT=file PROFILES=dir)
	@hack/kubernetes.sh >/dev/null
	go build -o bin/ ./e2e/bench/floor
	OXIDE_CCM_BIN=$(CURDIR)/bin go run ./e2e/bench -floor $(CURDIR)/bin/floor -only '$(ONLY)' -rounds '$(or $(ROUNDS),1)' -baseline '$(BASELINE)' -baseline-flags '$(BASELINE_FLAGS)' -plot '$(PLOT)' -profiles '$(PROFILES)'
