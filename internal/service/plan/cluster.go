package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
)

// cluster is a Snapshot, parsed and indexed. The stages only read it.
type cluster struct {
	Snapshot
	now   time.Time
	nodes nodeIndex
	// live are the Services that we serve, and deleting those that wait for us to release their
	// addresses, having been deleted or changed in type. Both are oldest first.
	live, deleting []*service
	// others are the Services that are not ours.
	others []*corev1.Service
	// publishers maps an address to the Services, live or deleting, that have it in their status, or in a write under way.
	publishers map[*address.Address][]*service
	// deletingByOwner maps an owner to the deleting Services that may have used its addresses.
	deletingByOwner map[ownership.Owner][]*service
	ports           portUsers
	// controlPlaneIP is the API server's address, or nil.
	controlPlaneIP *address.Address
	// escapes are those of the Memory that still count.
	escapes map[string]escape
}

func readCluster(snapshot Snapshot, memory Memory, now time.Time) *cluster {
	if snapshot.Unconfirmed != nil {
		snapshot = withoutOxide(snapshot)
	}
	c := &cluster{
		Snapshot: snapshot, now: now, nodes: indexNodes(snapshot.Nodes, memory.drainedAt),
		publishers:      map[*address.Address][]*service{},
		controlPlaneIP:  snapshot.Addresses.Named(oxideapi.FloatingIP, snapshot.ControlPlaneIP),
		deletingByOwner: map[ownership.Owner][]*service{},
	}
	c.escapes = c.liveEscapes(memory.escapes)
	for _, object := range slices.SortedFunc(slices.Values(snapshot.Services), oldestFirst) {
		s := c.readService(object)
		if s == nil {
			c.others = append(c.others, object)
			continue
		}
		for _, a := range s.claimed.addresses {
			c.publishers[a] = append(c.publishers[a], s)
		}
		if s.isLive() {
			s.readEndpoints(snapshot.EndpointSlices[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}])
			c.live = append(c.live, s)
			continue
		}
		c.deleting = append(c.deleting, s)
		for _, owner := range slices.Compact([]ownership.Owner{s.owner(), s.unsharedOwner()}) {
			c.deletingByOwner[owner] = append(c.deletingByOwner[owner], s)
		}
	}
	c.ports = c.findPortUsers(snapshot.HostPortPods)
	return c
}

func oldestFirst(a, b *corev1.Service) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// holderOf returns the Node to which the address is attached, or nil.
func (c *cluster) holderOf(a *address.Address) *Node {
	return c.nodes.byInstance[a.InstanceID]
}

// onForeignInstance reports that the address is attached to an instance that is none of our Nodes.
func (c *cluster) onForeignInstance(a *address.Address) bool {
	return a.InstanceID != "" && c.holderOf(a) == nil
}

// mayBeAnotherClusters reports that nothing but its mark makes the address ours, and that it leads to a stranger's instance.
// Another cluster may have been given our clusterID.
func (c *cluster) mayBeAnotherClusters(a *address.Address) bool {
	return c.Strangers.Has(a.InstanceID) && !c.isPublished(a)
}

// isPublished reports that some status has the address, or one of its siblings: one that is dark leaves the status, and returns.
func (c *cluster) isPublished(a *address.Address) bool {
	isPublishedSibling := func(b *address.Address) bool {
		return b.Family() == a.Family() && b.Mark.Index != a.Mark.Index && len(c.publishers[b]) > 0
	}
	return len(c.publishers[a]) > 0 || (!a.Mark.Idle() && slices.ContainsFunc(c.Addresses.OwnedBy(a.Mark.Owner), isPublishedSibling))
}

func hasFamily(list []*address.Address, family oxideapi.Family) bool {
	return slices.ContainsFunc(list, func(a *address.Address) bool { return a.Family() == family })
}

// canDeliver reports that the address is on a working Node that can pass its traffic to one of the Service's pods.
func (c *cluster) canDeliver(a *address.Address, s *service) bool {
	n, endpoints := c.holderOf(a), s.nodesWithEndpoint(a.Family())
	return n != nil && !n.fault.Dead() && (endpoints == nil || endpoints.Has(n.Name))
}
