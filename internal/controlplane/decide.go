// Package controlplane keeps controlPlane.floatingIP on a ready API server. That floating IP is the
// operator's, so we never create, delete or mark it. The loop writes nothing to Kubernetes but events,
// since our own API server may be the one that has died.
package controlplane

import (
	"cmp"
	"maps"
	"slices"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/health"
	"github.com/oxideccm/oxide-ccm/internal/node/health/probe"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/inventory"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// Reason is why the address moves. The Reasons are metric label values.
type Reason string

// The Reasons.
const (
	NotReady     Reason = "not_ready"
	InstanceDown Reason = "instance_down"
	Draining     Reason = "draining"
	Detached     Reason = "drift"
)

var explanations = map[Reason]string{
	NotReady:     "its holder's API server is not ready",
	InstanceDown: "its holder's instance is not running",
	Draining:     "its holder is being drained or removed",
	Detached:     "it was not attached",
}

// Node is a Node that may hold the address. Its Probes are the answers of its API server.
type Node struct{ health.Machine }

// Snapshot is all that Decide knows.
type Snapshot struct {
	// Name is controlPlane.floatingIP.
	Name string
	// MixPrivateAndPublic is loadBalancer.mixPrivateAndPublic.
	MixPrivateAndPublic bool
	Addresses           address.Snapshot
	Calls               address.Calls
	// Nodes are the result of Candidates.
	Nodes []*Node
	// Stale means that the readings of Oxide are too old for a claim that the address is up.
	Stale bool
	// HolderMissing means that the inventory lacks the instance which has the address.
	HolderMissing bool
	// LastHolderID is the last instance on which we saw the address while that was one of our Nodes.
	LastHolderID string
}

// Candidates returns, by name, the control plane's Nodes and the one that holds the address, which may be nil.
// own returns a Node's instance, or nil.
func Candidates(nodes []*corev1.Node, a *address.Address, own func(*corev1.Node) *inventory.Instance) []*Node {
	byInstance := map[string]*Node{}
	for _, node := range nodes {
		instance := own(node)
		if instance == nil || (!kube.IsControlPlane(node) && (a == nil || a.InstanceID != instance.Id)) {
			continue
		}
		// A renamed machine leaves its old Node behind.
		if other := byInstance[instance.Id]; other == nil || compareTwins(node, other.Node) < 0 {
			byInstance[instance.Id] = &Node{health.Machine{Node: node, Instance: instance}}
		}
	}
	return slices.SortedFunc(maps.Values(byInstance), func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
}

// compareTwins puts a Ready Node first, and then the older.
func compareTwins(a, b *corev1.Node) int {
	byReadiness := cmp.Compare(score(!kube.Ready(a)), score(!kube.Ready(b)))
	return cmp.Or(byReadiness, a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// Decision is the state of the address, and what to do about it.
type Decision struct {
	// Address is nil if it does not exist, and Holder if it is on none of our Nodes.
	Address *address.Address
	Holder  *Node
	// Up means that the Holder's API server has been seen ready, and has not failed for long enough to lose the address.
	Up              bool
	ReadyAPIServers int
	// Reason is why the address should leave its holder, or "". Target, unless nil, is where it should go now.
	Reason Reason
	Target *Node
	// Warning, unless nil, is why the address is down or left alone.
	Warning *reasons.Warning
}

// Decide is pure.
func Decide(s Snapshot) Decision {
	a := s.Addresses.Named(oxideapi.FloatingIP, s.Name)
	d := Decision{Address: a}
	for _, n := range s.Nodes {
		if a != nil && a.InstanceID == n.Instance.Id {
			d.Holder = n
		}
		if n.hasReadyAPIServer() {
			d.ReadyAPIServers++
		}
	}
	switch {
	case a == nil:
		d.Warning = new(reasons.ControlPlaneAddressMissing.Warningf("The project has no floating IP %s", s.Name))
	case ownership.OwnedByACCM(a.Description):
		d.Warning = new(reasons.ControlPlaneAddressMarked.Warningf(
			"Floating IP %s is left alone, since its description shows that a CCM owns it", a.Name))
	case a.InstanceID == "":
		d.Reason = Detached
	case d.Holder != nil:
		d.Reason = d.Holder.fault()
	case s.HolderMissing:
		d.Reason = InstanceDown
	case a.InstanceID == s.LastHolderID:
		d.Reason = Draining
	default:
		d.Warning = new(reasons.ControlPlaneAddressElsewhere.Warningf(
			"Floating IP %s is left alone, since it is on instance %s, which is no Node", a.Name, a.InstanceID))
	}
	d.Up = !s.Stale && d.Holder != nil && !d.down() && d.Holder.Probes.Any(probe.Passed)
	if d.Reason == "" {
		return d
	}
	d.Target = s.choose(d)
	stillProbing := slices.ContainsFunc(s.Nodes, func(n *Node) bool { return n.ProbeIP().IsValid() && !n.Probes.Full })
	if d.Target == nil && d.down() && !stillProbing {
		d.Warning = new(reasons.NoReadyAPIServer.Warningf("Floating IP %s has nowhere to go, although %s", a.Name, explanations[d.Reason]))
	}
	return d
}

// down reports that the address is on no working API server, as far as we can see. A machine whose Node has gone is not probed.
func (d Decision) down() bool { return d.Reason != "" && (d.Reason != Draining || d.Holder == nil) }

// fault returns why the Node should not hold the address, or "". Its kubelet has no say in that.
// The second sign that a symptom is not our own fault comes with the move: the target passes, and reads from a majority of etcd.
func (n *Node) fault() Reason {
	switch symptom := n.Symptom(); {
	case symptom == health.Stopped:
		return InstanceDown
	case symptom != "":
		return NotReady
	case kube.BeingDrained(n.Node):
		return Draining
	}
	return ""
}

// hasReadyAPIServer reports that the last three probes succeeded. When etcd recovers, the API servers
// do so one by one, and the first must not take the address from the second.
func (n *Node) hasReadyAPIServer() bool {
	return n.Probes.Only(probe.Passed) && n.Instance.RunState == oxide.InstanceStateRunning
}

// Unchecked returns the Warning for a Node whose API server answers without saying whether it is ready.
func (n *Node) Unchecked() (reasons.Warning, bool) {
	warning := reasons.APIServerUnchecked.Warningf("Cannot tell whether the API server is ready: %s", n.Probes.Detail)
	return warning, n.Probes.Only(probe.Alive)
}

// choose returns the best Node for the address, or nil. A move off a working holder goes only to a Node that is wholly good.
func (s Snapshot) choose(d Decision) (best *Node) {
	a, bestScore := d.Address, 0
	for _, n := range s.Nodes {
		refused := s.Calls.Refusing.Has(n.Instance.Id) || slices.Contains(s.Calls.RefusedBy[a.ID], n.Instance.Id)
		drained, mixed := kube.BeingDrained(n.Node), s.wouldMix(a, n)
		canServe := n != d.Holder && n.hasReadyAPIServer() && n.Instance.PrivateIP(a.Family()).IsValid()
		if !canServe || (!d.down() && (refused || drained || mixed)) {
			continue
		}
		if nodeScore := score(refused, drained, mixed, n.RunsLeader); best == nil || nodeScore < bestScore {
			best, bestScore = n, nodeScore
		}
	}
	return best
}

// wouldMix reports that a private floating IP would share the Node with a public one. The Service's would then have to leave.
func (s Snapshot) wouldMix(a *address.Address, n *Node) bool {
	return !s.MixPrivateAndPublic && slices.ContainsFunc(s.Addresses.All(), func(other *address.Address) bool {
		beside := other.InstanceID == n.Instance.Id && other.Kind == oxideapi.FloatingIP && other.Family() == a.Family()
		return beside && address.IsPublic(a.IP) != address.IsPublic(other.IP)
	})
}

// score is lowest for the best choice. Each drawback outweighs all that follow it.
func score(drawbacks ...bool) (sum int) {
	for _, drawback := range drawbacks {
		sum *= 2
		if drawback {
			sum++
		}
	}
	return sum
}
