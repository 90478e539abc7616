package placement

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/oxideccm/oxide-ccm/internal/service/port"
)

// The hard rules. A Node is given an address only if:
//
//  1. it is alive, initialized and not excluded, and its kube-proxy is healthy;
//  2. it matches the Selectors, and is among any Endpoints;
//  3. it has the address's IP family, and room for it;
//  4. it holds no sibling;
//  5. the ports are free there;
//  6. no private floating IP would be beside a public address.
//
// A move is excused from the last two if the holder has the same fault, since the target is then no worse.

// grade has a bit for each thing that is wrong with a Node for one Slot, so a lower one is better. An address moves only to a better grade.
type grade int

const (
	good grade = 0
	// These three earn no Warning. besideExposed is for a public address that would join a private one which is exposed anyway.
	besideExposed grade = 1 << iota
	sharesSled
	lacksWaitingPorts

	draining
	// withoutNetwork may reach the pods on the Node itself, or none. It is given only addresses that get no traffic now.
	withoutNetwork
	// clashes breaks rule 5 or 6, as the holder does.
	clashes
	// unfit and dead Nodes keep an address if no other Node will do, but are given none.
	unfit
	dead
)

// verdict is a Node's grade, and the worst thing that is wrong with it.
type verdict struct {
	grade  grade
	reason Reason
	// port is set if one is taken. with names what is in the way, and slot is that if it is one that may be moved.
	port      port.Port
	with      string
	slot      *slotState
	daemonSet bool
	// until is when a Node has finished Recovering.
	until *time.Time
}

func (v verdict) and(other verdict) verdict {
	if other.grade > v.grade {
		v, other = other, v
	}
	v.grade |= other.grade
	return v
}

// Mismatch returns why the Slot's Selectors or Endpoints rule a Node out, or "".
func (s *Slot) Mismatch(node string, nodeLabels labels.Set) Reason {
	switch {
	case s.lacksEndpointOn(node):
		return NoEndpoint
	case slices.ContainsFunc(s.Selectors, func(selector labels.Selector) bool { return !selector.Matches(nodeLabels) }):
		return Selector
	}
	return ""
}

// attachRefusal returns why Oxide would refuse to attach the address to the Node, if it would.
func (s *slotState) attachRefusal(node *nodeState) Reason {
	switch {
	case s.Family&node.Families == 0:
		return NoFamily
	case *node.room(s) <= 0 && s.On != node.Name:
		return Full
	}
	return ""
}

// judgeAlone applies rules 1 to 3.
func (s *slotState) judgeAlone(node *nodeState) verdict {
	switch {
	case node.Fault.Dead():
		return verdict{grade: dead, reason: node.Fault}
	case node.Fault.Ineligible():
		return verdict{grade: unfit, reason: node.Fault}
	}
	switch why := cmp.Or(s.Mismatch(node.Name, node.Labels), s.attachRefusal(node)); {
	case why != "":
		return verdict{grade: unfit, reason: why}
	case node.Fault == NetworkUnavailable:
		return verdict{grade: withoutNetwork, reason: NetworkUnavailable}
	case node.Fault == Draining:
		return verdict{grade: draining, reason: Draining}
	}
	return verdict{}
}

// obstacles yields all on the Node that breaks rules 4 to 6. A Slot that is being withdrawn counts too, since kube-proxy serves it until
// its status changes. All of a Node's floating and ephemeral IPs of one family lead to one private address, and so share their ports.
func (s *slotState) obstacles(node *nodeState) iter.Seq[verdict] {
	return func(yield func(verdict) bool) {
		// For a Node on which it has its ports already, resolveConflicts has decided.
		needsPorts := s.NAT && !s.takesPortsOn(node)
		for _, other := range node.slots {
			if other.Family != s.Family {
				continue
			}
			if found := s.against(other, node, needsPorts); found.grade != good && !yield(found) {
				return
			}
		}
		for _, user := range node.PortUsers {
			taken := s.Ports.Common(user.Ports)
			if !s.NAT || taken == 0 || user.Families&s.Family == 0 || slices.Contains(user.Serves, s.Owner) {
				continue
			}
			found := verdict{reason: PortConflict, port: taken, with: user.Name, daemonSet: user.DaemonSet}
			if !yield(found.excusedIf(slices.Contains(s.clashesWith, user.Name), clashes)) {
				return
			}
		}
		for _, ip := range node.OtherIPs {
			switch mix := (verdict{reason: PrivateBesidePublic}); {
			case ip.Family != s.Family || ip.Owner == s.Owner:
			case s.Private && !ip.Private:
				yield(mix.excusedIf(s.exposed, clashes))
				return
			case s.Public && ip.Private && (ip.Owner == "" || s.On != node.Name):
				mix.grade, mix.with = unfit, cmp.Or(ip.Owner, "the control plane")
				yield(mix)
				return
			}
		}
	}
}

// against says whether another Slot of its family keeps the Slot from a Node.
func (s *slotState) against(other *slotState, node *nodeState, needsPorts bool) verdict {
	if other.Owner == s.Owner {
		if other.Leaving || other.Surplus || s.Surplus || other.Index == s.Index || s.staysRatherThan(other, node, node) {
			return verdict{}
		}
		return verdict{grade: unfit, reason: Sibling}
	}
	if needsPorts {
		if taken := s.Ports.Common(other.Ports); taken != 0 && other.takesPortsOn(node) {
			return verdict{grade: unfit, reason: PortConflict, port: taken, with: other.Owner, slot: other}
		}
	}
	switch mix := (verdict{reason: PrivateBesidePublic, with: other.Owner, slot: other}); {
	case s.Private && other.Public:
		return mix.excusedIf(s.exposed, clashes)
	case s.Public && other.Private && s.On != node.Name:
		// Of the two on one Node, it is the private one that leaves.
		leaveTogether := s.On != "" && other.On == s.On && s.nodes[0].Fault != ""
		return mix.excusedIf(s.Shown && other.exposed && (other.On == node.Name || leaveTogether), besideExposed)
	}
	return verdict{}
}

func (v verdict) excusedIf(excused bool, lesser grade) verdict {
	v.grade = unfit
	if excused {
		v.grade = lesser
	}
	return v
}

// staysRatherThan settles which of two siblings gives way: one that is not there yet, or else the later.
func (s *slotState) staysRatherThan(sibling *slotState, node, siblingsNode *nodeState) bool {
	return s.attachedTo(node) && (!sibling.attachedTo(siblingsNode) || s.Index < sibling.Index)
}

// noteWhatHolderHas finds what a move is excused from. For a detached address, a listed Node may be one that it never reached. A clash
// over a port is real there, since kube-proxy acts on the status, but an exposure is not, unless the Node has died with the address on it.
func (p *placer) noteWhatHolderHas(s *slotState) {
	holder := cmp.Or(s.On, s.MovingFrom)
	for _, node := range append([]*nodeState{p.byName[s.MovingFrom]}, s.nodes...) {
		if node == nil || (node.Name != holder && (s.On != "" || !s.listedOn(node))) {
			continue
		}
		hadAddress := node.Name == holder || (node.Fault.Dead() && s.Shown)
		for found := range s.obstacles(node) {
			if found.port != 0 && found.slot == nil {
				s.clashesWith = append(s.clashesWith, found.with)
			}
			s.exposed = s.exposed || (s.Private && found.reason == PrivateBesidePublic && hadAddress)
		}
	}
}

// canTake reports that the address could be attached to the Node without harm, even if the Node is unfit.
func (s *slotState) canTake(node *nodeState) bool {
	for found := range s.obstacles(node) {
		if found.grade == unfit {
			return false
		}
	}
	return !node.Fault.Dead() && s.attachRefusal(node) == ""
}

// judge grades a Node as the Slot's holder.
func (p *placer) judge(s *slotState, node *nodeState) verdict {
	v := s.judgeAlone(node)
	if v.grade >= unfit {
		return v
	}
	for found := range s.obstacles(node) {
		if found.grade == unfit {
			return found
		}
		v = v.and(found)
	}
	takesWaitingPort := func(other *slotState) bool {
		return s.rivals(other) && !slices.Contains(s.WaitingOwners, other.Owner) && s.WaitingPorts.Common(other.portsOn(node)) != 0
	}
	if len(s.WaitingPorts) > 0 && slices.ContainsFunc(node.slots, takesWaitingPort) {
		v = v.and(verdict{grade: lacksWaitingPorts, reason: PortConflict})
	}
	hasSled := func(sibling *slotState) bool {
		if sibling.Family != s.Family || sibling.Index == s.Index {
			return false
		}
		holder := p.holderOf(sibling)
		return holder != nil && holder.Sled == node.Sled && !s.staysRatherThan(sibling, node, holder)
	}
	if node.Sled != "" && slices.ContainsFunc(s.kin, hasSled) {
		v = v.and(verdict{grade: sharesSled, reason: SharedSled})
	}
	return v
}

// holderOf returns where the Slot is going, or where it is if that has not been decided yet. It may be nil.
func (p *placer) holderOf(s *slotState) *nodeState { return p.byName[cmp.Or(s.decision.Node, s.On)] }
