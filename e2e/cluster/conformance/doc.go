//go:build cluster

// Package conformance runs Kubernetes's own LoadBalancer specs on the test bed, for both address types at once.
// The specs are built from the module in e2e/specs. See docs/development/conformance.md.
package conformance
