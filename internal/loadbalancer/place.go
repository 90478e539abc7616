package loadbalancer

import (
	"slices"
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

// obstacles says what each Reason means of a Node.
var obstacles = map[placement.Reason]string{
	placement.InstanceDown:  "its instance is not running",
	placement.NotReady:      "it is not Ready",
	placement.Silent:        "its kubelet has stopped renewing its Lease",
	placement.Excluded:      "it is labelled node.kubernetes.io/exclude-from-external-load-balancers",
	placement.Uninitialized: "it is not initialized yet",
	placement.Selector:      "it does not match " + AnnotationNodeSelector,
	placement.NoEndpoint:    "it has no ready endpoint, which externalTrafficPolicy: Local needs",
	placement.NoFamily:      "its primary NIC lacks one of the Service's IP families",
	placement.Full:          "its instance has no room for another address",
	placement.PortConflict:  "another Service has the port",
	placement.Draining:      "it is being drained",
	placement.Drift:         "the address was not where the status said",
	placement.Unavailable:   "its instance cannot take an address now",
}

// place gives each claim its decision.
func (w *world) place(claims []*claim, recall func(owner) memory, shunned func(node string) bool) {
	nodes := w.hosts.forPlacement(w.ledger, shunned)
	w.decide(nodes, claims, recall)
	// Groups with a foothold give way first, since the ports that they ask for there may be what stalls the others.
	for _, goes := range []func(*claim) bool{(*claim).inUse, func(*claim) bool { return true }} {
		again := false
		for _, c := range claims {
			if proven := c.proven(); len(proven) > 0 && goes(c) && w.move(c).stalled() {
				// The new addresses wait, and those that clients know are looked after meanwhile.
				c.explain()
				c.held, c.outgoing, again = proven, nil, true
			}
		}
		if again {
			w.decide(nodes, claims, recall)
		}
	}
	for _, c := range claims {
		c.explain()
	}
}

func (w *world) decide(nodes []placement.Node, claims []*claim, recall func(owner) memory) {
	input := make([]placement.Group, 0, len(claims)+len(w.dying))
	for _, c := range claims {
		input = append(input, w.forPlacement(c, recall(c.owner)))
	}
	// kube-proxy serves a Service until it is gone, so nothing new may take its ports before then.
	for _, s := range w.dying {
		input = append(input, placement.Group{ID: ownerOf(s.Service).String(), Ports: s.request.Ports, StatusPorts: s.listed})
	}
	decisions := placement.Place(nodes, input, w.reserved)
	for i, c := range claims {
		c.decision = decisions[i]
	}
}

func (w *world) forPlacement(c *claim, mem memory) placement.Group {
	p := placement.Group{ID: c.owner.String(), Ports: c.ports(), MovingTo: mem.heading, MovingFrom: mem.left, StatusPorts: map[string][]placement.Port{}}
	for _, s := range c.wishers {
		p.WaitingPorts, p.WaitingGroups = append(p.WaitingPorts, s.request.Ports...), append(p.WaitingGroups, ownerOf(s.Service).String())
	}
	for _, a := range slices.Concat(c.held, c.outgoing) {
		on := ""
		if h := w.holderOf(a); h != nil {
			on = h.node.Name
		}
		isHeld := slices.Contains(c.held, a)
		if isHeld {
			p.Addresses = append(p.Addresses, placement.Address{IPv6: a.IP.Is6(), NAT: a.Kind == oxideapi.FloatingIP, On: on})
		}
		// A subnet takes no port, so one that gives way to a floating IP must not keep others' ports from its Node.
		yields := a.Kind == oxideapi.ExternalSubnet && c.lead.request.Kind == oxideapi.FloatingIP
		if on != "" && (isHeld || c.shows(a) && !yields) {
			p.Attached = append(p.Attached, on)
		}
	}
	for _, member := range c.members {
		for node, given := range member.listed {
			p.StatusPorts[node] = append(p.StatusPorts[node], given...)
		}
		// Which of two inherited Services keeps a port must not depend on whose address is marked first.
		for _, a := range member.shown {
			if h := w.holderOf(a); h != nil && c.takingOver {
				p.Attached = append(p.Attached, h.node.Name)
			}
		}
		narrowed := narrow(p, member, c.held)
		// One sharer that no Node can serve must not keep the others on a dead holder.
		if len(c.members) == 1 || w.anyServes(narrowed) {
			p = narrowed
		}
	}
	if len(c.held) == 0 && len(p.StatusPorts) == 0 && c.lead.request.Kind == oxideapi.ExternalSubnet {
		p.Ports = nil
	}
	return p
}

// narrow adds a member's selector and endpoints to a Group's.
func narrow(p placement.Group, member *service, held []*address) placement.Group {
	p.Selectors = append(slices.Clip(p.Selectors), member.request.Selector)
	if !member.request.Local {
		return p
	}
	for _, a := range held {
		switch ready := readyNodes(member.slices, familyOf(a.IP)); {
		case ready == nil:
			member.warnf("EndpointsWithoutNode", "No ready endpoint names its Node, so externalTrafficPolicy: Local cannot guide the address; "+
				"unless every Node serves it, set %s", AnnotationNodeSelector)
		case p.Endpoints == nil:
			p.Endpoints = ready
		default:
			p.Endpoints = p.Endpoints.Intersection(ready)
		}
	}
	return p
}

func (w *world) anyServes(p placement.Group) bool {
	return slices.ContainsFunc(w.hosts.all, func(h *host) bool {
		return !h.fault.Ineligible() && p.Mismatch(h.node.Name, h.node.Labels) == ""
	})
}

// explain warns a claim that has no good holder.
func (c *claim) explain() {
	d := c.decision
	var why []string
	for _, reason := range d.RuledOut {
		why = append(why, obstacles[reason])
	}
	others := "there is no other Node on Oxide"
	if len(why) > 0 {
		others = "each other Node is ruled out because " + strings.Join(why, ", or ")
	}
	switch {
	case d.Reason == placement.PortReserved:
		c.warnf("PortReserved", "Port %s is one that nodes use themselves, and a floating IP would take it over; "+
			"change the port, set %s: external-subnet, or edit loadBalancer.reservedPorts", d.ConflictPort, AnnotationAddressType)
	case d.ConflictsWith != "" && d.Node == "" && (d.NoBetterNode || len(d.WithdrawFrom) > 0):
		c.warnf("PortConflict", "No Node has port %s free (%s has it on one), and a Node's floating IPs share their ports; "+
			"add a Node, change the port, or set %s: external-subnet", d.ConflictPort, d.ConflictsWith, AnnotationAddressType)
	case !d.NoBetterNode:
	case d.Node == "":
		c.warnf("NoEligibleNode", "No Node can hold the address; it is placed as soon as one can: %s", strings.Replace(others, " other", "", 1))
	case d.Reason != placement.PortConflict:
		c.warnf("HolderUnfit", "The address stays on Node %s although %s: %s", d.Node, obstacles[d.Reason], others)
	}
}
