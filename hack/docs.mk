FUZZTIME ?= 20s

.PHONY: docs fuzz

docs: ## Generate the annotation, metric and reason references
	go test ./docs -run TestGeneratedPagesAreCurrent -update

fuzz: ## Fuzz each of our parsers for FUZZTIME
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' internal); do \
		for name in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
			go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME); \
		done; \
	done
