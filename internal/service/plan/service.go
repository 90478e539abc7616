package plan

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	servicehelpers "k8s.io/cloud-provider/service/helpers"
	"k8s.io/utils/ptr"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// service is a Service, with its spec and its status read.
type service struct {
	*corev1.Service
	request request.Request
	// invalid is what is wrong with the request, if anything.
	invalid error
	// ignoredIP, if valid, is a spec.loadBalancerIP that the request leaves out, since Oxide's own CCM ignored it.
	ignoredIP netip.Addr
	// families are those of which it has or asks for an address.
	families oxideapi.Family
	// endpointNodes has, under externalTrafficPolicy: Local, the Nodes with a ready endpoint of each family.
	endpointNodes map[oxideapi.Family]sets.Set[string]
	// published is its status. claimed also has the entries of a write that is under way.
	published, claimed publishedStatus
}

// readService returns nil for a Service that is not ours.
func (c *cluster) readService(object *corev1.Service) *service {
	if !request.NeedsLoadBalancer(object) && !request.NeedsCleanup(object) {
		return nil
	}
	s := &service{Service: object, published: c.readStatus(object.Status.LoadBalancer.Ingress)}
	s.claimed = s.published
	if written := c.Jobs[JobKey{Kind: StatusJob, Owner: s.unsharedOwner()}].Ingress; len(written) > 0 {
		s.claimed = c.readStatus(slices.Concat(object.Status.LoadBalancer.Ingress, written))
	}
	s.request, s.invalid = request.Parse(object)
	if s.isLive() {
		s.request.SharedKey = s.effectiveSharedKey()
	}
	has := slices.Concat(s.published.addresses, c.Addresses.OwnedBy(s.owner()), c.Addresses.OwnedBy(s.unsharedOwner()))
	if c.Settings.RequireClass && object.Spec.LoadBalancerClass == nil && !s.predatesRequireClass(has) {
		return nil
	}
	s.ignoredIP = s.findIgnoredIP(has)
	if s.ignoredIP.IsValid() {
		without, key := *object, s.request.SharedKey
		without.Spec.LoadBalancerIP = ""
		s.request, s.invalid = request.Parse(&without)
		s.request.SharedKey = key
	}
	for _, ip := range s.request.IPs {
		if named := c.Addresses.ByIP(ip); named != nil && named.Ours() && len(has) == 0 {
			has = append(has, named)
		}
	}
	if !s.request.KindGiven && s.getsSubnetByDefault(has, c.Settings.Defaults) {
		s.request.Kind = oxideapi.ExternalSubnet
	}
	// A request that may be mistyped may have meant to give a selector of its own.
	if s.request.Selector.Empty() && c.Settings.Defaults.NodeSelector != nil && !s.mayBeMistyped() {
		s.request.Selector = c.Settings.Defaults.NodeSelector
	}
	s.families = s.published.families()
	for _, family := range s.request.Families {
		s.families |= family &^ s.request.Closed
	}
	return s
}

// portInCommon returns a port that both Services have in one family, or zero.
func (s *service) portInCommon(other *service) port.Port {
	if s.families&other.families == 0 {
		return 0
	}
	return s.request.Ports.Common(other.request.Ports)
}

// predatesRequireClass reports that a Service with no class is still ours, given the addresses that it has.
func (s *service) predatesRequireClass(has []*address.Address) bool {
	if slices.ContainsFunc(has, func(a *address.Address) bool { return a.Ours() || a.FromOxideCCM() }) {
		return true
	}
	if !s.isLive() {
		return servicehelpers.HasLBFinalizer(s.Service)
	}
	// Its address has been deleted by hand, or not listed yet.
	return kube.HasOurConditions(s.Service) && len(s.Status.LoadBalancer.Ingress) > 0
}

// getsSubnetByDefault is for a Service that does not say which type of address it wants. The default counts only
// for a first address, so changing it changes none. Removing the annotation still turns a subnet into a floating IP.
func (s *service) getsSubnetByDefault(has []*address.Address, defaults config.AddressDefaults) bool {
	if len(has) > 0 {
		return has[0].Kind == oxideapi.ExternalSubnet && (has[0].Mark.DefaultType || defaults.ExternalSubnet)
	}
	entries := s.Status.LoadBalancer.Ingress
	if len(s.published.listed) > 0 || (len(entries) > 0 && ptr.Deref(entries[0].IPMode, "") == corev1.LoadBalancerIPModeProxy) {
		// Only a floating IP's status looks like that, so it had one until that was deleted by hand.
		return false
	}
	return defaults.ExternalSubnet
}

// owner returns whose addresses the Service asks to use.
func (s *service) owner() ownership.Owner { return s.request.Owner(s.Service) }

// unsharedOwner returns the owner of the addresses that the Service has, or would have, without sharing.
func (s *service) unsharedOwner() ownership.Owner { return ownership.ServiceOwner(s.Service) }

func (s *service) isLive() bool { return request.NeedsLoadBalancer(s.Service) }

// mayBeMistyped reports that the request may not say what its author meant.
func (s *service) mayBeMistyped() bool { return s.invalid != nil || s.notUnderstood() }

func objectsOf(services []*service) []*corev1.Service {
	objects := make([]*corev1.Service, len(services))
	for i, s := range services {
		objects[i] = s.Service
	}
	return objects
}

// notUnderstood reports that an annotation may ask for something that we would not give.
func (s *service) notUnderstood() bool { return len(s.request.Unknown)+len(s.request.Foreign) > 0 }

// hasPublishedAddress reports that clients may know an address of the Service.
func (s *service) hasPublishedAddress() bool { return len(s.Status.LoadBalancer.Ingress) > 0 }

// readEndpoints leaves out a family that has ready endpoints of which none names a Node, as with Cilium's Gateway.
func (s *service) readEndpoints(endpointSlices []*discoveryv1.EndpointSlice) {
	if !s.request.Local {
		return
	}
	s.endpointNodes = map[oxideapi.Family]sets.Set[string]{oxideapi.IPv4: {}, oxideapi.IPv6: {}}
	for _, slice := range endpointSlices {
		nodes := s.endpointNodes[request.Family(corev1.IPFamily(slice.AddressType))]
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				nodes.Insert(ptr.Deref(endpoint.NodeName, ""))
			}
		}
	}
	maps.DeleteFunc(s.endpointNodes, func(_ oxideapi.Family, nodes sets.Set[string]) bool { return nodes.Len() == 1 && nodes.Has("") })
}

// endpointsGrace is how long the EndpointSlice controller is given to tell where a new Service's pods are.
const endpointsGrace = 3 * time.Second

// awaitsEndpoints reports that the Service is Local, and so new that its lack of EndpointSlices says nothing.
func (c *cluster) awaitsEndpoints(s *service) bool {
	isNew := c.now.Sub(s.CreationTimestamp.Time).Abs() < endpointsGrace && !s.hasPublishedAddress()
	return s.request.Local && isNew && len(c.EndpointSlices[types.NamespacedName{Namespace: s.Namespace, Name: s.Name}]) == 0
}

// nodesWithEndpoint returns the only Nodes that can serve an address of that family, or nil if any can.
func (s *service) nodesWithEndpoint(family oxideapi.Family) sets.Set[string] {
	return s.endpointNodes[family]
}
