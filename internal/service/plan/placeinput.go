package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/inventory"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

// This file describes the Nodes and the slots in the terms of package placement.

// karpenterSledLabel is set by Oxide's Karpenter provider.
const karpenterSledLabel = "karpenter.oxide.computer/sled-id"

func keepsPodsOff(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoSchedule }

// mustStayPrivate reports that the address may share no holder with a public address of its family.
func (c *cluster) mustStayPrivate(a *address.Address) bool {
	return a.Kind == oxideapi.FloatingIP && !address.IsPublic(a.IP) && !c.Settings.MixPrivateAndPublic
}

func isPublicNAT(a *address.Address) bool {
	return a.Kind == oxideapi.FloatingIP && address.IsPublic(a.IP)
}

// placementNodes describes the Nodes, with what the project's addresses leave free on them.
func (c *cluster) placementNodes(placed map[*address.Address]bool) []placement.Node {
	loads := map[string]load{}
	for _, a := range c.Addresses.All() {
		l := loads[a.InstanceID]
		if a.Kind == oxideapi.ExternalSubnet {
			l.subnets++
		} else {
			l.floatingIPs++
		}
		private := c.mustStayPrivate(a) && (a.Ours() || a == c.controlPlaneIP)
		if other := (placement.OtherIP{Family: a.Family(), Private: private}); !placed[a] && (private || isPublicNAT(a)) {
			if a.Ours() {
				other.Owner = a.Mark.Owner.String()
			}
			l.others = append(l.others, other)
		}
		loads[a.InstanceID] = l
	}

	nodes := make([]placement.Node, 0, len(c.nodes.all))
	for _, n := range c.nodes.all {
		node := placement.Node{
			Name: n.Name, Labels: n.Labels, PortUsers: c.ports.byNode[n.Name],
			Sled: cmp.Or(n.Labels[identity.SledLabel], n.Labels[karpenterSledLabel]), Tainted: slices.ContainsFunc(n.Spec.Taints, keepsPodsOff),
			Fault: n.fault, LeaseLate: n.Lease.Late, LeaseResumedAt: n.Lease.ResumedAt, RunsLeader: n.RunsLeader,
			FailsChecks: n.verdict.Faltering, NeverAnswered: n.verdict.Unreached,
			CreatedAt: n.CreationTimestamp.Time, ReadyChangedAt: kube.Condition(n.Node, corev1.NodeReady).LastTransitionTime.Time,
		}
		node.AvailableSince = slices.MaxFunc([]time.Time{node.CreatedAt, node.ReadyChangedAt, n.drainedAt}, time.Time.Compare)
		if n.Instance != nil {
			if c.nodes.byInstance[n.Instance.Id] != n {
				continue
			}
			c.describeInstance(&node, n, loads[n.Instance.Id])
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// load is what the project's addresses take of one instance. others has those that no slot is being placed with.
type load struct {
	floatingIPs, subnets int
	others               []placement.OtherIP
}

func (c *cluster) describeInstance(node *placement.Node, n *Node, l load) {
	ephemeral := identity.IPs(n.Node, corev1.NodeExternalIP)
	if len(ephemeral) == 0 {
		ephemeral = c.Calls.EphemeralIPs[n.Instance.Id]
	}
	for _, ip := range n.Instance.PrimaryNIC().IPs {
		node.Families |= oxideapi.FamilyOf(ip)
	}
	node.AttachBackoff = c.Calls.Refusing.Has(n.Instance.Id)
	node.InTransition = n.Instance.RunState != oxide.InstanceStateRunning
	node.NATRoom, node.RoutedRoom = n.Instance.FloatingIPRoom(l.floatingIPs+len(ephemeral)), inventory.MaxExternalSubnets-l.subnets
	node.OtherIPs = l.others
	for _, ip := range ephemeral {
		if address.IsPublic(ip) {
			node.OtherIPs = append(node.OtherIPs, placement.OtherIP{Family: oxideapi.FamilyOf(ip)})
		}
	}
}

func (c *cluster) placementSlot(sl *slot) placement.Slot {
	g, a := sl.group, sl.current
	p := placement.Slot{
		Owner: g.owner.String(), Namespace: g.owner.Namespace, Family: sl.Family, Index: sl.Index, Listed: sl.listed, Dark: true,
		Leaving: sl.closed() || (a == nil && !sl.needsFirstAddress()), NAT: g.lead.request.Kind == oxideapi.FloatingIP,
	}
	if a != nil {
		c.describeAddress(&p, a)
		p.Shown, p.MayOverload, p.Stuck = g.publishes(a), c.mayOverloadHolder(sl), isStuck(c.Jobs[sl.job(MoveJob)].Err)
	} else if job := c.Jobs[sl.job(AcquireJob)]; !p.Leaving {
		// An allocation that is under way keeps the Node that it was started for.
		p.Unallocated, p.Failing = !job.Running || job.Err != nil, job.Err != nil
	}
	p.Attached, p.Surplus = c.attachedNodes(sl), !sl.wanted && sl.anySibling(func(other *slot) bool { return other.wanted })
	for _, s := range g.waitingSharers {
		p.WaitingPorts, p.WaitingOwners = p.WaitingPorts.Union(s.request.Ports), append(p.WaitingOwners, s.unsharedOwner().String())
	}
	for _, s := range g.members {
		// kube-proxy goes by the status, so a member has its ports for as long as that shows the family.
		if (sl.serves(s) && !p.Leaving) || s.claimed.families()&sl.Family != 0 {
			p.Ports = p.Ports.Union(s.request.Ports)
		}
	}
	for _, user := range sl.users {
		if p.NAT || (p.Leaving && len(p.Listed) > 0) {
			p.ReservedPort = cmp.Or(p.ReservedPort, c.reservedPortOf(user))
		}
		p.Published = p.Published || user.hasPublishedAddress()
		p.Dark = p.Dark && !slices.ContainsFunc(sl.addresses(), func(a *address.Address) bool { return c.canDeliver(a, user) })
	}
	if p.Leaving {
		return p
	}
	if selector := c.grantOf(g.lead).NodeSelector(c.poolOf(sl)); selector != nil {
		p.Selectors = []labels.Selector{selector}
	}
	return c.narrowToUsers(p, sl)
}

// poolOf returns the pool that the slot's address is from, or is to come from, as far as that is known.
func (c *cluster) poolOf(sl *slot) oxideapi.Pool {
	if step, allocates := sl.step.(Allocate); sl.current == nil && allocates {
		return c.Addresses.PoolNamed(step.Kind, step.Pool)
	}
	return c.Addresses.PoolOf(sl.current)
}

func (c *cluster) describeAddress(p *placement.Slot, a *address.Address) {
	p.NAT, p.Private = a.Kind == oxideapi.FloatingIP, c.mustStayPrivate(a)
	p.Public = isPublicNAT(a) && !c.Settings.MixPrivateAndPublic
	if n := c.holderOf(a); n != nil {
		p.On = n.Name
	}
	for _, instanceID := range c.Calls.RefusedBy[a.ID] {
		if n := c.nodes.byInstance[instanceID]; n != nil {
			p.RefusedBy = p.RefusedBy.Union(sets.New(n.Name))
		}
	}
}

// narrowToUsers adds the users' selectors and endpoints to what the slot's holder must satisfy. A sharer that no
// Node can serve along with the others must not keep them on a dead holder, or take them off a working one. So those that
// the holder suits come first, and one that does not fit beside them is left out. If no Node suits any, the first one counts.
func (c *cluster) narrowToUsers(p placement.Slot, sl *slot) placement.Slot {
	unsuited := func(s *service) int {
		if a := sl.current; a != nil && c.canDeliver(a, s) && s.request.Selector.Matches(labels.Set(c.holderOf(a).Labels)) {
			return 0
		}
		return 1
	}
	ofPool := len(p.Selectors)
	if len(sl.users) > 1 {
		suitedFirst := func(a, b *service) int { return cmp.Compare(unsuited(a), unsuited(b)) }
		for _, user := range slices.SortedStableFunc(slices.Values(sl.users), suitedFirst) {
			if narrowed := narrow(p, user); c.someNodeSuits(narrowed) {
				p = narrowed
			}
		}
	}
	if len(p.Selectors) == ofPool {
		return narrow(p, sl.users[0])
	}
	return p
}

func narrow(p placement.Slot, user *service) placement.Slot {
	p.Selectors = append(slices.Clip(p.Selectors), user.request.Selector)
	switch ready := user.nodesWithEndpoint(p.Family); {
	case ready == nil:
	case p.Endpoints == nil:
		p.Endpoints = ready
	default:
		p.Endpoints = p.Endpoints.Intersection(ready)
	}
	return p
}

// attachedNodes names the Nodes at which the slot's traffic arrives now.
func (c *cluster) attachedNodes(sl *slot) (names []string) {
	// Which of two inherited Services keeps a port must not depend on whose address is marked first.
	for _, a := range append(sl.addresses(), sl.unmarked) {
		if a == nil || c.holderOf(a) == nil {
			continue
		}
		// A subnet takes no port. If its Node counted here, the floating IP that replaces it would
		// keep other Services' ports off that Node without being there.
		subnetForFloatingIP := a.Kind == oxideapi.ExternalSubnet && sl.group.lead.request.Kind == oxideapi.FloatingIP
		if a == sl.current || (sl.group.publishes(a) && !subnetForFloatingIP && !c.works(sl.group, sl.current)) {
			names = append(names, c.holderOf(a).Name)
		}
	}
	return names
}

func (c *cluster) someNodeSuits(p placement.Slot) bool {
	return slices.ContainsFunc(c.nodes.all, func(n *Node) bool { return !n.fault.Ineligible() && p.Mismatch(n.Name, n.Labels) == "" })
}
