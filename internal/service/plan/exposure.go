package plan

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/service/firewall"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// holder is a Node that gets a group's traffic in some families, or is about to.
type holder struct {
	*Node
	families oxideapi.Family
}

func (c *cluster) holders(g *matchedGroup) (holders []holder) {
	add := func(n *Node, family oxideapi.Family) {
		withdrawn := func(sl *slot) bool { return sl.Family == family && sl.withdrawnFrom(n) }
		switch i := slices.IndexFunc(holders, func(h holder) bool { return h.Node == n }); {
		case n == nil || n.Instance == nil || g.anySlot(withdrawn):
		case i < 0:
			holders = append(holders, holder{n, family})
		default:
			holders[i].families |= family
		}
	}
	for _, sl := range g.slots {
		if sl.current != nil && !sl.closed() {
			add(c.holderOf(sl.current), sl.Family)
			add(c.nodes.byName[sl.decision.Node], sl.Family)
		}
	}
	// An address that is replaced, or not the group's own, still brings traffic.
	// For a floating IP, kube-proxy serves that only on a Node that the status lists.
	for _, s := range g.members {
		for _, a := range s.published.addresses {
			if n := c.holderOf(a); n != nil && (a.Kind == oxideapi.ExternalSubnet || s.published.lists(n, a.Family())) {
				add(n, a.Family())
			}
		}
	}
	return holders
}

// exposures returns one for each of the group's members.
func (c *cluster) exposures(g *matchedGroup) (exposures []firewall.Exposure) {
	var holders []firewall.Holder
	for _, n := range c.holders(g) {
		// An address on a dead Node is not published until that recovers, and until then no client needs the port.
		if !n.fault.Dead() || g.anyMember(func(s *service) bool { return slices.ContainsFunc(s.published.addresses, n.holds) }) {
			holders = append(holders,
				firewall.Holder{InstanceName: string(n.Instance.Name), VPCID: n.Instance.PrimaryNIC().VPCID, Families: n.families})
		}
	}
	for _, member := range g.members {
		exposures = append(exposures, c.exposure(g, member, holders))
	}
	return exposures
}

func (c *cluster) exposure(g *matchedGroup, s *service, holders []firewall.Holder) firewall.Exposure {
	exposure := firewall.Exposure{Service: g.withServedFamilies(s), Holders: holders, Candidates: candidates(c.nodes.all, s.request.Selector)}
	exposure.Held = g.mode == modeHeld
	owned := c.Addresses.OwnedBy(g.owner)
	exposure.Published = slices.ContainsFunc(owned, g.publishes)
	exposure.UnpublishedAddress = slices.ContainsFunc(owned, func(a *address.Address) bool { return !c.isPublished(a) })
	exposure.OpenReservedPorts = s.request.OpenReservedPorts
	// A floating IP that has such a port has taken it over. With a subnet, the node port goes on answering on the holder's other addresses.
	if s.request.Kind == oxideapi.ExternalSubnet {
		exposure.NodePorts = port.NewSet(c.ports.nodePortsOf(s)...)
	}
	return exposure
}

func candidates(nodes []*Node, selector labels.Selector) func(string) iter.Seq[string] {
	return func(vpcID string) iter.Seq[string] {
		return func(yield func(string) bool) {
			for _, n := range nodes {
				eligible := n.Instance != nil && !n.Disowned && !n.excluded() && selector.Matches(labels.Set(n.Labels))
				if eligible && n.Instance.PrimaryNIC().VPCID == vpcID && !yield(string(n.Instance.Name)) {
					return
				}
			}
		}
	}
}

// withServedFamilies returns a member's Service with only the IP families for which it has, or needs, an address.
func (g *matchedGroup) withServedFamilies(s *service) *corev1.Service {
	unserved := func(ipFamily corev1.IPFamily) bool {
		family := request.Family(ipFamily)
		needed := slices.Contains(s.request.Families, family) && (hasFamily(g.current(), family) || !g.canDoWithout(family))
		return family == s.request.Closed || (!needed && !hasFamily(s.published.addresses, family))
	}
	if !slices.ContainsFunc(s.Spec.IPFamilies, unserved) {
		return s.Service
	}
	narrowed := *s.Service
	narrowed.Spec.IPFamilies = slices.DeleteFunc(slices.Clone(s.Spec.IPFamilies), unserved)
	return &narrowed
}

// awaitsFirewall reports that a move would take working traffic to a closed port. Ending a clash or an exposure matters more.
func (c *cluster) awaitsFirewall(sl *slot) bool {
	a, target, reason := sl.current, c.nodes.byName[sl.decision.Node], sl.decision.Reason
	if c.Admitted == nil || target == nil || target.holds(a) || reason == placement.PortConflict || reason == placement.PrivateBesidePublic {
		return false
	}
	return slices.ContainsFunc(sl.users, func(s *service) bool {
		admitted, read := c.Admitted[s.UID]
		admits := func(n *Node) bool { return n.Instance != nil && admitted.Has(string(n.Instance.Name)) }
		return c.reaches(a, s) && (!read || (admits(c.holderOf(a)) && !admits(target)))
	})
}
