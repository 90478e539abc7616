// Package interop tests the built cloud-controller-manager beside its neighbours: Karpenter core, KWOK, Cluster API's
// core controllers, external-dns and the Prometheus Operator's CRDs as they are, and Cluster Autoscaler by its contract.
// It is a module of its own, so that their dependencies stay out of the product's.
package interop
