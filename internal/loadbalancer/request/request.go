// Package request reads what a Service asks of the load balancer.
package request

import (
	"net/netip"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

// Request is what a Service asks for.
type Request struct {
	Source
	Ports []placement.Port
	// Local is externalTrafficPolicy: Local.
	Local bool
	// Selector is what the holder's labels must match.
	Selector  labels.Selector
	SharedKey string
	// Retain keeps the address when the Service is deleted.
	Retain bool
	// Discard means that floating-ip-retain is "false", rather than absent.
	Discard bool
	// Unknown lists annotations under our prefix that mean nothing to us.
	Unknown []string
}

// Source says where a Service's addresses come from. At most one of IPs, Pools and Names is set.
type Source struct {
	Kind     oxideapi.Kind
	Families []oxide.IpVersion
	IPs      []netip.Addr
	Pools    []string
	Names    []string
	// FromSpec means that IPs is spec.loadBalancerIP.
	FromSpec bool
}

// NeedsLoadBalancer reports whether the Service is one that we serve now.
func NeedsLoadBalancer(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil && service.DeletionTimestamp == nil
}

// NeedsCleanup reports that we served the Service, and that its finalizer waits for us to release
// its addresses: it is being deleted, or has changed its type.
func NeedsCleanup(service *corev1.Service) bool {
	return !NeedsLoadBalancer(service) && service.Spec.LoadBalancerClass == nil && servicehelpers.HasLBFinalizer(service)
}

// HasStaleFinalizer reports that a Service of another class is being deleted, and has the finalizer.
// It may have been ours before it got that class, and then nobody else would let it go.
func HasStaleFinalizer(service *corev1.Service) bool {
	return service.Spec.LoadBalancerClass != nil && service.DeletionTimestamp != nil && servicehelpers.HasLBFinalizer(service)
}

// Concerns reports whether we have anything to do for the Service.
func Concerns(service *corev1.Service) bool {
	return NeedsLoadBalancer(service) || NeedsCleanup(service) || HasStaleFinalizer(service)
}

// FollowsEndpoints reports that the Service's address must be on a Node with one of its endpoints.
func FollowsEndpoints(service *corev1.Service) bool {
	return NeedsLoadBalancer(service) && service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// ServiceOf returns the name of the Service that an EndpointSlice belongs to.
func ServiceOf(slice *discoveryv1.EndpointSlice) types.NamespacedName {
	return types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

// Family returns Oxide's name for one of a Service's ipFamilies.
func Family(family corev1.IPFamily) oxide.IpVersion {
	if family == corev1.IPv6Protocol {
		return oxide.IpVersionV6
	}
	return oxide.IpVersionV4
}

// Owner returns whose addresses a Service with this Request uses.
func (r Request) Owner(service *corev1.Service) ownership.Owner {
	if r.SharedKey != "" {
		return ownership.Owner{Namespace: service.Namespace, Name: r.SharedKey, Shared: true}
	}
	return ownership.ServiceOwner(service)
}

// Specific reports that it names an IP, a pool or an existing floating IP.
func (s Source) Specific() bool {
	return len(s.IPs)+len(s.Pools)+len(s.Names) > 0
}

// SameKindAndFamilies reports that the two agree on all but which addresses they name.
func (s Source) SameKindAndFamilies(other Source) bool {
	return s.Kind == other.Kind && sameSet(s.Families, other.Families)
}

// Satisfies reports that the addresses from s will also do for a Service that asks for other.
func (s Source) Satisfies(other Source) bool {
	namesTheSame := sameSet(s.IPs, other.IPs) && sameSet(s.Pools, other.Pools) && sameSet(s.Names, other.Names)
	return s.SameKindAndFamilies(other) && (namesTheSame || !other.Specific())
}

func sameSet[T comparable](a, b []T) bool {
	return sets.New(a...).Equal(sets.New(b...))
}
