package plan

import (
	"cmp"
	"slices"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/request"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// cluster is a Snapshot, parsed and indexed. The stages only read it, except that they add warnings.
type cluster struct {
	settings  config.LoadBalancer
	id        string
	nodes     nodeIndex
	addresses addresses.Snapshot
	// live are the Services that we serve, and deleting those that wait for us to release their
	// addresses, having been deleted or changed in type. Both are oldest first.
	live, deleting []*service
	// otherClass are deleted Services of another class that have the finalizer.
	otherClass []*corev1.Service
	// publishers maps an address to the Services, live or deleting, that have it in their status.
	publishers map[*addresses.Address][]*service

	warnings map[*service][]reasons.Warning
}

// service is a Service, with its spec and its status read.
type service struct {
	*corev1.Service
	request request.Request
	// invalid is what is wrong with the request, if anything.
	invalid        error
	endpointSlices []*discoveryv1.EndpointSlice
	published      publishedStatus
}

func readCluster(snapshot Snapshot) *cluster {
	c := &cluster{
		settings: snapshot.Settings, id: snapshot.ClusterID, nodes: indexNodes(snapshot.Nodes), addresses: snapshot.Addresses,
		publishers: map[*addresses.Address][]*service{}, warnings: map[*service][]reasons.Warning{},
	}
	for _, object := range slices.SortedFunc(slices.Values(snapshot.Services), oldestFirst) {
		live := request.NeedsLoadBalancer(object)
		if request.HasStaleFinalizer(object) {
			c.otherClass = append(c.otherClass, object)
		}
		if !live && !request.NeedsCleanup(object) {
			continue
		}
		s := &service{Service: object, published: c.readStatus(object)}
		s.request, s.invalid = request.Parse(object)
		s.endpointSlices = snapshot.EndpointSlices[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}]
		for _, a := range s.published.addresses {
			c.publishers[a] = append(c.publishers[a], s)
		}
		if live {
			s.request.SharedKey = s.effectiveSharedKey()
			c.live = append(c.live, s)
		} else {
			c.deleting = append(c.deleting, s)
		}
	}
	return c
}

func oldestFirst(a, b *corev1.Service) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// owner returns whose addresses the Service asks to use.
func (s *service) owner() ownership.Owner { return s.request.Owner(s.Service) }

// unsharedOwner returns the owner of the addresses that the Service has, or would have, without sharing.
func (s *service) unsharedOwner() ownership.Owner { return ownership.ServiceOwner(s.Service) }

func (s *service) isLive() bool { return request.NeedsLoadBalancer(s.Service) }

// mayBeMistyped reports that the request may not say what its author meant.
func (s *service) mayBeMistyped() bool { return s.invalid != nil || len(s.request.Unknown) > 0 }

func objectsOf(services []*service) []*corev1.Service {
	objects := make([]*corev1.Service, len(services))
	for i, s := range services {
		objects[i] = s.Service
	}
	return objects
}

// warn gives each of the Services the Warning, once.
func (c *cluster) warn(warning reasons.Warning, services ...*service) {
	for _, s := range services {
		if !slices.Contains(c.warnings[s], warning) {
			c.warnings[s] = append(c.warnings[s], warning)
		}
	}
}

func (c *cluster) isReserved(port placement.Port) bool {
	return c.settings.ReservedPorts.Has(corev1.Protocol(port.Protocol), port.Number)
}

// holderOf returns the Node to which the address is attached, or nil.
func (c *cluster) holderOf(a *addresses.Address) *Node {
	return c.nodes.byInstance[a.InstanceID]
}

// onForeignInstance reports that the address is attached to an instance that is none of our Nodes.
func (c *cluster) onForeignInstance(a *addresses.Address) bool {
	return a.InstanceID != "" && c.holderOf(a) == nil
}

func hasFamily(list []*addresses.Address, family oxide.IpVersion) bool {
	return slices.ContainsFunc(list, func(a *addresses.Address) bool { return a.Family() == family })
}
