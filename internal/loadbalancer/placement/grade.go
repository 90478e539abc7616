package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// grade orders Nodes for one Group, best first. An address moves only to a better grade.
type grade int

const (
	good grade = iota
	// lacksWaitingPorts serves the Group, but another Group has one of its WaitingPorts there.
	lacksWaitingPorts
	draining
	// unfit and dead Nodes keep an address if no other Node will do, but are given none.
	unfit
	dead
)

// Mismatch returns why the Group's Selectors or Endpoints rule a Node out, or "".
func (g *Group) Mismatch(node string, nodeLabels labels.Set) Reason {
	switch {
	case slices.ContainsFunc(g.Selectors, func(s labels.Selector) bool { return !s.Matches(nodeLabels) }):
		return Selector
	case g.Endpoints != nil && !g.Endpoints.Has(node):
		return NoEndpoint
	}
	return ""
}

// attachRefusal returns why Oxide would refuse to attach the Group's addresses to a Node, if it would.
func (p *placer) attachRefusal(g *groupState, node *Node) Reason {
	nat, routed := g.roomNeeded(node.Name)
	switch taken := p.taken[node.Name]; {
	case slices.ContainsFunc(g.Addresses, func(a Address) bool { return (a.IPv6 && !node.IPv6) || (!a.IPv6 && !node.IPv4) }):
		return NoFamily
	case nat > 0 && nat > node.NATRoom-taken.nat, routed > 0 && routed > node.RoutedRoom-taken.routed:
		return Full
	}
	return ""
}

// gradeAsHolder grades a Node as if the Group were on it already. It does not look at Ports.
func (p *placer) gradeAsHolder(g *groupState, node *Node) (grade, Reason) {
	refusal, mismatch := p.attachRefusal(g, node), g.Mismatch(node.Name, node.Labels)
	switch {
	case node.Fault.Dead():
		return dead, node.Fault
	case node.Fault.Ineligible():
		return unfit, node.Fault
	case mismatch != "":
		return unfit, mismatch
	case refusal != "":
		return unfit, refusal
	case node.Fault == Draining:
		return draining, Draining
	}
	for _, other := range p.groupsOn[node.Name] {
		if _, conflict := CommonPort(g.WaitingPorts, other.portsOn(node.Name)); conflict && other != g && !slices.Contains(g.WaitingGroups, other.ID) {
			return lacksWaitingPorts, PortConflict
		}
	}
	return good, ""
}

// gradeAsTarget grades a Node as the target of a move from the holder, which may be nil.
// The Group may not go to one that is unfit or dead.
func (p *placer) gradeAsTarget(g *groupState, node, holder *Node) (grade, Reason) {
	nodeGrade, reason := p.gradeAsHolder(g, node)
	switch {
	case nodeGrade >= unfit:
		return nodeGrade, reason
	case node.InTransition:
		return unfit, Unavailable
	case node.AttachBackoff && holder != nil && !holder.Fault.Dead():
		return unfit, Unavailable
	case node.LeaseOverdue && holder != nil && holder.Fault != InstanceDown:
		return unfit, Silent
	case g.withdrawnFrom(node.Name):
		return unfit, PortConflict
	case !g.takesHolderPorts() || slices.Contains(g.nodes, node.Name):
		return nodeGrade, reason
	}
	if port, other := p.portUser(g, node.Name, g.Ports); other != nil {
		if g.decision.ConflictsWith == "" || other.ID < g.decision.ConflictsWith {
			g.decision.ConflictPort, g.decision.ConflictsWith = port, other.ID
		}
		return unfit, PortConflict
	}
	return nodeGrade, reason
}
