package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/health"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

// Node is a possible holder.
type Node struct {
	health.Machine
	verdict health.Verdict
	// fault is what makes it a poor holder for every Service, if anything.
	fault placement.Reason
	// drainedAt is from the Memory.
	drainedAt time.Time
}

// networkTaints are put on a Node by Kubernetes or by Cilium while its pod network is not up. Cilium's has other
// names when it is set up for Cluster Autoscaler.
var networkTaints = []string{
	corev1.TaintNodeNetworkUnavailable, "node.cilium.io/agent-not-ready",
	"ignore-taint.cluster-autoscaler.kubernetes.io/cilium-agent-not-ready",
	"startup-taint.cluster-autoscaler.kubernetes.io/cilium-agent-not-ready",
}

func (n *Node) lacksNetwork() bool {
	tainted := slices.ContainsFunc(networkTaints, func(key string) bool { return kube.HasTaint(n.Node, key) })
	return tainted || kube.Condition(n.Node, corev1.NodeNetworkUnavailable).Status == corev1.ConditionTrue
}

// findFault returns the worst thing that is wrong with the Node as a holder, or "".
func (n *Node) findFault() placement.Reason {
	switch {
	case n.Disowned:
		return placement.WrongMachine
	case n.verdict.Fault == health.Stopped:
		return placement.InstanceDown
	case n.verdict.Fault == health.Hung:
		return placement.ProbeFailed
	case !kube.Ready(n.Node):
		return placement.NotReady
	case kube.Uninitialized(n.Node):
		return placement.Uninitialized
	case n.excluded():
		return placement.Excluded
	case n.verdict.Fault == health.Unhealthy:
		return placement.ProxyUnhealthy
	case n.lacksNetwork():
		return placement.NetworkUnavailable
	case kube.BeingDrained(n.Node):
		return placement.Draining
	}
	return ""
}

// unheard reports that this process has had no sign of life from a Node that it probes.
func (n *Node) unheard() bool {
	return n.Checked && !n.Probes.EverAnswered && (n.Lease.RenewedAt.IsZero() || n.Lease.Late)
}

// excluded reads the label as upstream does: only a false value cancels it.
func (n *Node) excluded() bool {
	value, present := n.Labels[corev1.LabelNodeExcludeBalancers]
	if !present {
		return false
	}
	exclude, err := strconv.ParseBool(value)
	return exclude || err != nil
}

// privateIPs are those by which a status can name the Node. The kubelet's word counts only where Oxide's is missing.
func (n *Node) privateIPs() []netip.Addr {
	if n.Instance == nil || n.Instance.NICs == nil {
		return identity.IPs(n.Node, corev1.NodeInternalIP)
	}
	return n.Instance.PrimaryNIC().IPs
}

// holds reports that the address is attached to the Node, which may be nil.
func (n *Node) holds(a *address.Address) bool {
	return n != nil && n.Instance != nil && a.InstanceID == n.Instance.Id
}

// nodeIndex finds the cluster's Nodes.
type nodeIndex struct {
	all                []*Node
	byName, byInstance map[string]*Node
	byPrivateIP        map[netip.Addr]*Node
	// noNICsRead means that some Node has an instance, and that no such instance's NICs are known.
	noNICsRead bool
}

func indexNodes(machines []health.Machine, drainedAt map[string]time.Time) nodeIndex {
	count := len(machines)
	index := nodeIndex{
		all: make([]*Node, count), byName: make(map[string]*Node, count), byInstance: make(map[string]*Node, count),
		byPrivateIP: make(map[netip.Addr]*Node, count),
	}
	nodes := make([]Node, count)
	for i, verdict := range health.Judge(machines) {
		n := &nodes[i]
		n.Machine, n.verdict = machines[i], verdict
		n.fault, n.drainedAt = n.findFault(), drainedAt[n.Name]
		index.all[i], index.byName[n.Name] = n, n
		if n.Instance != nil && n.outranks(index.byInstance[n.Instance.Id]) {
			index.byInstance[n.Instance.Id] = n
		}
		for _, ip := range n.privateIPs() {
			if n.outranks(index.byPrivateIP[ip]) {
				index.byPrivateIP[ip] = n
			}
		}
	}
	read := func(n *Node) bool { return n.Instance != nil && n.Instance.NICs != nil }
	index.noNICsRead = len(index.byInstance) > 0 && !slices.ContainsFunc(index.all, read)
	return index
}

// outranks chooses between two Nodes with the same instance or private address. That happens when a renamed machine
// leaves its old Node behind, when a deleted instance's address is given to a new one, and when a providerID is copied.
// Being alive counts only among Nodes of one machine. Otherwise the older wins, so that a new Node cannot take addresses away.
func (n *Node) outranks(other *Node) bool {
	switch {
	case other == nil:
		return true
	case n.Instance == nil || other.Instance == nil:
		return n.Instance != nil
	}
	proven, otherProven := identity.RunsOn(n.Node, n.Instance.Id), identity.RunsOn(other.Node, other.Instance.Id)
	oneMachine := proven || identity.SystemUUID(n.Node) == identity.SystemUUID(other.Node)
	switch {
	case proven != otherProven:
		return proven
	case oneMachine && n.fault.Dead() != other.fault.Dead():
		return other.fault.Dead()
	}
	return cmp.Or(n.CreationTimestamp.Compare(other.CreationTimestamp.Time), cmp.Compare(n.Name, other.Name)) < 0
}

// duplicateOf returns the Node that has the same instance and outranks this one, if both have a live kubelet. A renamed
// machine's old Node looks alive for some seconds too, but does not renew its Lease once the new Node has been made.
func (index nodeIndex) duplicateOf(n *Node) *Node {
	if n.Instance == nil || n.fault.Dead() {
		return nil
	}
	// The creation time is cut to the second.
	if first := index.byInstance[n.Instance.Id]; first != n && first.Lease.RenewedAt.Sub(n.CreationTimestamp.Time) > time.Second {
		return first
	}
	return nil
}

// drainTimes returns when each Node was last seen being drained, which the Node itself does not record.
func (index nodeIndex) drainTimes(now time.Time) map[string]time.Time {
	times := map[string]time.Time{}
	for _, n := range index.all {
		if kube.BeingDrained(n.Node) {
			times[n.Name] = now
		} else if !n.drainedAt.IsZero() {
			times[n.Name] = n.drainedAt
		}
	}
	return times
}
