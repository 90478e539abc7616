package plan

import (
	"slices"

	"github.com/oxidecomputer/oxide.go/oxide"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// placedGroup is a matchedGroup with the Node that should hold its addresses.
type placedGroup struct {
	matchedGroup
	decision placement.Decision
}

// withdrawnFrom reports that the Node, which may be nil, must leave the group's status at once.
func (g *placedGroup) withdrawnFrom(n *Node) bool {
	return n != nil && slices.Contains(g.decision.WithdrawFrom, n.Name)
}

// moveLookup returns the Nodes that a group's unfinished move is from and to, as far as they are known.
type moveLookup func(ownership.Owner) (from, to string)

// placeGroups chooses each group's holder.
func (c *cluster) placeGroups(matched []*matchedGroup, moveOf moveLookup) []*placedGroup {
	groups := make([]*placedGroup, len(matched))
	for i, g := range matched {
		groups[i] = &placedGroup{matchedGroup: *g}
	}
	nodes := c.placementNodes()
	c.runPlacement(nodes, groups, moveOf)

	// If a replacement address fits on no Node, keep the old one and place again. Start with the groups
	// whose new address is partly attached: dropping the ports that they ask for may unblock the rest.
	for _, attachedOnly := range []bool{true, false} {
		changed := false
		for _, g := range groups {
			if old := g.publishedAddresses(); len(old) > 0 && (g.attached() || !attachedOnly) && c.newAddressFitsNowhere(g) {
				c.warnOfPlacement(g)
				g.current, g.replaced, changed = old, nil, true
			}
		}
		if changed {
			c.runPlacement(nodes, groups, moveOf)
		}
	}
	for _, g := range groups {
		c.warnOfPlacement(g)
	}
	return groups
}

// publishedAddresses returns those of the group's addresses that clients know, at most one of each family.
func (g *matchedGroup) publishedAddresses() (published []*addresses.Address) {
	own := g.allAddresses()
	for _, member := range g.members {
		for _, a := range member.published.addresses {
			if slices.Contains(own, a) && !hasFamily(published, a.Family()) {
				published = append(published, a)
			}
		}
	}
	return published
}

func (c *cluster) newAddressFitsNowhere(g *placedGroup) bool {
	attach := c.moveFor(g).Attach
	return slices.ContainsFunc(g.current, func(a *addresses.Address) bool {
		return a.InstanceID == "" && !g.publishes(a) && !slices.Contains(attach, a)
	})
}

func (c *cluster) runPlacement(nodes []placement.Node, groups []*placedGroup, moveOf moveLookup) {
	input := make([]placement.Group, 0, len(groups)+len(c.deleting))
	for _, g := range groups {
		p := c.placementGroup(&g.matchedGroup)
		p.MovingFrom, p.MovingTo = moveOf(g.owner)
		input = append(input, p)
	}
	// kube-proxy serves a Service until it is gone, so nothing new may take its ports before then.
	for _, s := range c.deleting {
		input = append(input, placement.Group{ID: s.unsharedOwner().String(), Ports: s.request.Ports, StatusPorts: s.published.portsByNode})
	}
	decisions := placement.Place(nodes, input, c.isReserved)
	for i, g := range groups {
		g.decision = decisions[i]
	}
}

// placementGroup describes a group in placement's terms.
func (c *cluster) placementGroup(g *matchedGroup) placement.Group {
	p := placement.Group{ID: g.owner.String(), Ports: g.ports(), Attached: c.attachedNodes(g), StatusPorts: map[string][]placement.Port{}}
	for _, a := range g.current {
		address := placement.Address{IPv6: a.IP.Is6(), NAT: a.Kind == oxideapi.FloatingIP}
		if n := c.holderOf(a); n != nil {
			address.On = n.Name
		}
		p.Addresses = append(p.Addresses, address)
	}
	for _, s := range g.waitingSharers {
		p.WaitingPorts, p.WaitingGroups = append(p.WaitingPorts, s.request.Ports...), append(p.WaitingGroups, s.unsharedOwner().String())
	}
	for _, member := range g.members {
		for node, ports := range member.published.portsByNode {
			p.StatusPorts[node] = append(p.StatusPorts[node], ports...)
		}
		// One sharer that no Node can serve must not keep the others on a dead holder.
		if narrowed := c.narrow(p, member, g.current); len(g.members) == 1 || c.someNodeSuits(narrowed) {
			p = narrowed
		}
	}
	// Placement assumes that a group with no address yet will use its holder's ports. An external subnet will not.
	if len(g.current) == 0 && len(p.StatusPorts) == 0 && g.lead.request.Kind == oxideapi.ExternalSubnet {
		p.Ports = nil
	}
	return p
}

// attachedNodes names the Nodes at which the group's traffic arrives now.
func (c *cluster) attachedNodes(g *matchedGroup) (names []string) {
	inUse := slices.Clone(g.current)
	for _, a := range g.replaced {
		// A subnet takes no port. If its Node counted here, the floating IP that replaces it would
		// keep other Services' ports off that Node without being there.
		subnetForFloatingIP := a.Kind == oxideapi.ExternalSubnet && g.lead.request.Kind == oxideapi.FloatingIP
		if g.publishes(a) && !subnetForFloatingIP {
			inUse = append(inUse, a)
		}
	}
	// Which of two inherited Services keeps a port must not depend on whose address is marked first.
	if g.mode == modeTakeOver {
		for _, member := range g.members {
			inUse = append(inUse, member.published.addresses...)
		}
	}
	for _, a := range inUse {
		if n := c.holderOf(a); n != nil {
			names = append(names, n.Name)
		}
	}
	return names
}

// narrow adds a member's node selector and endpoints to what the group's holder must satisfy.
func (c *cluster) narrow(p placement.Group, member *service, current []*addresses.Address) placement.Group {
	p.Selectors = append(slices.Clip(p.Selectors), member.request.Selector)
	if !member.request.Local {
		return p
	}
	for _, a := range current {
		switch ready := nodesWithReadyEndpoint(member.endpointSlices, a.Family()); {
		case ready == nil:
			c.warn(reasons.EndpointsWithoutNode.Warningf("No ready endpoint names its Node, so externalTrafficPolicy: Local cannot guide the address"), member)
		case p.Endpoints == nil:
			p.Endpoints = ready
		default:
			p.Endpoints = p.Endpoints.Intersection(ready)
		}
	}
	return p
}

// nodesWithReadyEndpoint returns nil if there are ready endpoints but none names a Node, as with Cilium's Gateway.
func nodesWithReadyEndpoint(endpointSlices []*discoveryv1.EndpointSlice, family oxide.IpVersion) sets.Set[string] {
	nodes := sets.New[string]()
	for _, slice := range endpointSlices {
		if (slice.AddressType == discoveryv1.AddressTypeIPv6) != (family == oxide.IpVersionV6) {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				nodes.Insert(ptr.Deref(endpoint.NodeName, ""))
			}
		}
	}
	if nodes.Len() == 1 && nodes.Has("") {
		return nil
	}
	return nodes
}

func (c *cluster) someNodeSuits(p placement.Group) bool {
	return slices.ContainsFunc(c.nodes.all, func(n *Node) bool { return !n.fault.Ineligible() && p.Mismatch(n.Name, n.Labels) == "" })
}
