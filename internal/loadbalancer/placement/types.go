// Package placement decides which Node holds each Service's addresses. It is
// pure: the same Nodes and Groups always give the same Decisions.
package placement

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Port is a Service port.
type Port struct {
	Protocol string
	Number   int32
}

func (p Port) String() string { return fmt.Sprintf("%s/%d", p.Protocol, p.Number) }

// CommonPort returns a port that is in both lists.
func CommonPort(a, b []Port) (Port, bool) {
	for _, port := range a {
		if slices.Contains(b, port) {
			return port, true
		}
	}
	return Port{}, false
}

// Reason is why a Node is not a good holder, and so why an address moves.
type Reason string

// The Reasons. They are metric label values.
const (
	InstanceDown Reason = "instance_down"
	NotReady     Reason = "not_ready"
	// Silent means that its kubelet alone has stopped renewing its Lease.
	Silent Reason = "lease_overdue"
	// WrongMachine means that the Node does not run on the instance that its providerID names.
	WrongMachine  Reason = "wrong_machine"
	Excluded      Reason = "excluded"
	Uninitialized Reason = "uninitialized"
	Selector      Reason = "selector"
	NoEndpoint    Reason = "no_endpoint"
	NoFamily      Reason = "ip_family"
	Full          Reason = "address_limit"
	PortConflict  Reason = "port_conflict"
	Draining      Reason = "draining"
	// Drift means that the address is not where the status says.
	Drift Reason = "drift"

	// PortReserved and Unavailable keep an address from a Node, but never cause a move.
	PortReserved Reason = "port_reserved"
	Unavailable  Reason = "unavailable"
)

// Dead reports that a holder in this state serves nothing.
func (r Reason) Dead() bool {
	return r == InstanceDown || r == NotReady || r == Silent || r == WrongMachine
}

// Ineligible reports that a Node with this Fault is given no address. A draining one still is, as a last resort.
func (r Reason) Ineligible() bool {
	return r != "" && r != Draining
}

// Node is a possible holder.
type Node struct {
	Name   string
	Labels labels.Set
	// Fault is what is wrong with the Node for every Group, if anything.
	Fault Reason
	// InTransition means that its instance is migrating or rebooting. It keeps its addresses, but is given no more.
	InTransition bool
	// LeaseOverdue means that the Node may be cut off from the API server, so that its kube-proxy
	// would not learn of a new Service. No address leaves a running instance for it.
	LeaseOverdue bool
	// AttachBackoff means that Oxide recently refused to attach an address to it. No working address is detached to try again.
	AttachBackoff bool
	IPv4, IPv6    bool
	// NATRoom and RoutedRoom are how many more floating IPs and external subnets it can take.
	NATRoom, RoutedRoom int
}

// Address is one address of a Group.
type Address struct {
	IPv6 bool
	// NAT is true of a floating IP: its traffic arrives at the holder's own address, so it uses the holder's ports.
	NAT bool
	// On is the Node to which it is attached, if any.
	On string
}

// Group is one Service, or several that share addresses, in need of a holder.
type Group struct {
	ID string
	// Addresses must all go to one Node. With none, the Group only keeps its ports on the Nodes in StatusPorts.
	Addresses []Address
	// Attached names the Nodes that have one of its addresses, those being replaced included.
	Attached []string
	// StatusPorts maps each Node in its status to the ports that the status says it was given there.
	StatusPorts map[string][]Port
	// MovingTo is the target of a move that is running now.
	MovingTo string
	// MovingFrom is the Node that an unfinished move is from.
	MovingFrom string

	// Ports are needed on the holder, unless no address is NATed.
	Ports []Port
	// WaitingPorts are the ports of Services that wait to join it.
	WaitingPorts []Port
	// WaitingGroups are the IDs of those Services' present Groups, which give the ports up on joining.
	WaitingGroups []string
	Selectors     []labels.Selector
	// Endpoints, unless nil, are the only Nodes that can serve it.
	Endpoints sets.Set[string]
}

// Decision is where one Group belongs.
type Decision struct {
	// Node is empty when there is nowhere.
	Node string
	// Reason is why the Group leaves its holder, or would if it could. It is empty when all is well.
	Reason Reason
	// NoBetterNode means that it stays on a poor holder, or has none, because no other Node will do.
	NoBetterNode bool
	// RuledOut says why the other Nodes will not do, when NoBetterNode is set.
	RuledOut []Reason
	// WithdrawFrom names the Nodes whose addresses must leave its status at once, because it may not have its ports there, or because they are the WrongMachine.
	WithdrawFrom []string
	// WaitForWithdrawal means that its status must not be written yet: another Group's status still has one of its ports.
	WaitForWithdrawal bool
	// ConflictPort is the port that caused PortConflict or PortReserved, and ConflictsWith the ID of the Group that has it.
	ConflictPort  Port
	ConflictsWith string
}

// takesHolderPorts reports whether the Group takes its holder's ports.
func (g *Group) takesHolderPorts() bool {
	return len(g.Addresses) == 0 || slices.ContainsFunc(g.Addresses, func(a Address) bool { return a.NAT })
}

// roomNeeded counts the addresses that the Node would have to take.
func (g *Group) roomNeeded(node string) (nat, routed int) {
	for _, address := range g.Addresses {
		switch {
		case address.On == node:
		case address.NAT:
			nat++
		default:
			routed++
		}
	}
	return nat, routed
}
