// Package placement decides which Node holds each address, by the hard rules of rules.go and the preferences of choose.go.
// It is pure: the same Nodes and Slots always give the same Decisions.
package placement

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
)

// Node is a possible holder.
type Node struct {
	Name   string
	Labels labels.Set
	// Sled is empty if it is not known.
	Sled string
	// Fault is what is wrong with the Node for every Slot, if anything.
	Fault Reason
	// InTransition means that its instance is migrating or rebooting. It keeps its addresses, but is given no more.
	InTransition bool
	// LeaseLate means that the Node may be cut off from the API server, so that its kube-proxy
	// would not learn of a new Service. An address leaves for it only a holder that is proved dead.
	LeaseLate bool
	// FailsChecks means that it has failed a recent health check, so it is given no working address.
	// NeverAnswered may only mean that a firewall is in the way. Any other Node is preferred to either.
	FailsChecks, NeverAnswered bool
	// AttachBackoff means that Oxide recently refused to attach an address to it. No working address is detached to try again.
	AttachBackoff bool
	// RunsLeader means that its death would stop failover until there is a new leader, and that a move to or from it cuts our own calls.
	RunsLeader bool
	// Tainted means that it has a NoSchedule taint, and so is probably kept for some other work.
	Tainted bool
	// Families are those of its primary NIC.
	Families oxideapi.Family
	// NATRoom and RoutedRoom are how many more floating IPs and external subnets it can take.
	NATRoom, RoutedRoom int
	// PortUsers are the pods and the Services, other than Slots, that take ports on its address.
	PortUsers []PortUser
	// OtherIPs are its public floating and ephemeral IPs, and those that must stay private, other than the addresses of Slots.
	OtherIPs []OtherIP

	// ReadyChangedAt is the last transition of its Ready condition.
	// AvailableSince is when it joined, or last returned from an outage or a drain.
	CreatedAt, ReadyChangedAt, AvailableSince time.Time
	// LeaseResumedAt, unless zero, is when its kubelet was heard again after a long absence.
	LeaseResumedAt time.Time
}

// PortUser is something that takes ports on a Node's address, and that we cannot move.
type PortUser struct {
	// Name is such as "pod shop/game-x7k2p". The pods of one DaemonSet have its Name, so that they count as one clash on every Node.
	Name      string
	DaemonSet bool
	Families  oxideapi.Family
	Ports     port.Set
	// Serves has the Owners whose traffic it is meant to get, so that it is no obstacle to them.
	Serves []string
}

// OtherIP is an address of a Node that is not being placed. Owner is the one that is giving it up or taking it over, if any.
// A Private one with no Owner is the control plane's.
type OtherIP struct {
	Family  oxideapi.Family
	Private bool
	Owner   string
}

// Slot is one address of a Service, or of several Services that share it. Slots with one Owner and Family are siblings.
type Slot struct {
	Owner, Namespace string
	Family           oxideapi.Family
	Index            int
	// Leaving means that it wants no holder, and only keeps its Ports on the Nodes in Listed.
	Leaving bool
	// Surplus means that the count has been lowered, and that it is kept only until a sibling works. The two may share a Node.
	Surplus bool
	// Unallocated means that it has no address yet. Failing means that the allocation has failed too.
	Unallocated, Failing bool
	// NAT is true of a floating IP: its traffic arrives at the holder's own address, so it uses the holder's ports.
	NAT bool
	// A Private and a Public floating IP must not share a holder. A Slot is neither if that is allowed, or is not known yet.
	Private, Public bool

	// On is the Node that has its address, if any. Attached has that Node, and those of the addresses that it replaces.
	On       string
	Attached []string
	// Listed has the Nodes whose private address its statuses list, with the ports given there. kube-proxy takes its Ports on those.
	// A status from Oxide's own CCM gives no ports. Only one of a set of siblings has each Node.
	Listed map[string]port.Set
	// MovingTo is the target of a move that is running now. MovingFrom is the Node that had the address before an unfinished move.
	MovingTo, MovingFrom string
	// Stuck means that Oxide would not let go of its address at the last try, so it keeps no Node from an address that can move.
	Stuck bool
	// RefusedBy names the Nodes to which Oxide recently refused to attach its address.
	RefusedBy sets.Set[string]
	// Published means that clients know some address of its Services, and Shown that a status has this very one.
	Published, Shown bool
	// Dark means that no traffic to it reaches any of its Services.
	Dark bool
	// MayOverload means that its own traffic may be why its holder does not answer, so that no Node would be better.
	MayOverload bool

	// Ports are needed on the holder of a floating IP.
	Ports port.Set
	// ReservedPort, unless zero, is one of them that it may have on no Node.
	ReservedPort port.Port
	// WaitingPorts are the ports of Services that wait to share it. They give up the Slots of WaitingOwners on joining.
	WaitingPorts  port.Set
	WaitingOwners []string
	Selectors     []labels.Selector
	// Endpoints, unless nil, are the only Nodes that can serve it.
	Endpoints sets.Set[string]
}

// Decision is where one Slot belongs.
type Decision struct {
	// Node is empty when there is nowhere.
	Node string
	// Reason is why the Slot leaves its holder, or would if it could. It is empty when all is well.
	Reason Reason
	// NoBetterNode means that it stays on a poor holder, or has none, because no other Node will do. RuledOut says why not.
	NoBetterNode bool
	RuledOut     []Cause
	// TakesNoMore means that the poor holder has only an address that this one replaces, and must not be given this one.
	TakesNoMore bool
	// AwaitsRoom means that other Slots are leaving a Node for it.
	AwaitsRoom bool
	// LacksOnlyEndpoint means that it has no Node and no endpoint, and that some Node would do with one.
	LacksOnlyEndpoint bool
	// Standby means that another Node could take the address if Node died, wherever its Endpoints are.
	Standby bool
	// RetryAt, unless zero, is when a Node that is Recovering becomes a possible target.
	RetryAt time.Time

	// WithdrawFrom names the Nodes whose address of this Family must leave its statuses at once, for a port or for being the WrongMachine.
	WithdrawFrom []string
	// WaitForWithdrawal means that its status must not be written yet: another Slot's status still has one of its ports.
	WaitForWithdrawal bool
	// Conflict is the port for which it is withdrawn, or that something else has on its holder.
	Conflict Conflict
}

// Conflict is a port that is taken. With is the Owner of a Slot or the Name of a PortUser.
type Conflict struct {
	Port       port.Port
	With, Node string
}
