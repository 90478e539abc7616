package plan

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

const (
	// maxExternalIPs counts an instance's floating and ephemeral IPs, and a SNAT address per family.
	maxExternalIPs     = 33
	maxExternalSubnets = 32
)

// drainTaints are put on a Node by autoscalers that are about to remove it.
var drainTaints = []string{"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}

// findFault returns the worst thing that is wrong with the Node as a holder, or "".
func (n *Node) findFault() placement.Reason {
	hasDrainTaint := slices.ContainsFunc(drainTaints, func(key string) bool { return kube.HasTaint(n.Node, key) })
	switch {
	case n.Disowned:
		return placement.WrongMachine
	case n.Instance == nil || !hasRunningVM(n.Instance.RunState):
		return placement.InstanceDown
	case !kube.Ready(n.Node):
		return placement.NotReady
	case n.Silent:
		return placement.Silent
	case kube.Uninitialized(n.Node):
		return placement.Uninitialized
	case n.excluded():
		return placement.Excluded
	case n.Spec.Unschedulable || n.DeletionTimestamp != nil || hasDrainTaint:
		return placement.Draining
	}
	return ""
}

// hasRunningVM is true of a state that this release does not know, so that such a state moves no address.
func hasRunningVM(state oxide.InstanceState) bool {
	return !slices.Contains([]oxide.InstanceState{
		oxide.InstanceStateCreating, oxide.InstanceStateStarting, oxide.InstanceStateStopping,
		oxide.InstanceStateStopped, oxide.InstanceStateFailed, oxide.InstanceStateDestroyed,
	}, state)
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

// privateIPs are the addresses at which a floating IP's traffic arrives.
func (n *Node) privateIPs() []netip.Addr {
	if n.Instance == nil {
		return instances.IPs(n.Node, corev1.NodeInternalIP)
	}
	return n.Instance.PrimaryNIC().IPs
}

func (n *Node) privateIP(family oxide.IpVersion) (netip.Addr, bool) {
	for _, ip := range n.privateIPs() {
		if oxideapi.FamilyOf(ip) == family {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

// holds reports that the address is attached to the Node, which may be nil.
func (n *Node) holds(a *addresses.Address) bool {
	return n != nil && n.Instance != nil && a.InstanceID == n.Instance.Id
}

// FloatingIPRoom is how many more floating IPs the Node can take, if it has that many floating and ephemeral ones.
func (n *Node) FloatingIPRoom(attached int) int {
	return maxExternalIPs - len(n.privateIPs()) - attached
}

// nodeIndex finds the cluster's Nodes.
type nodeIndex struct {
	all                []*Node
	byName, byInstance map[string]*Node
	byPrivateIP        map[netip.Addr]*Node
}

func indexNodes(nodes []Node) nodeIndex {
	count := len(nodes)
	index := nodeIndex{make([]*Node, count), make(map[string]*Node, count), make(map[string]*Node, count), make(map[netip.Addr]*Node, count)}
	// The faults are written into a copy, since the Snapshot is the caller's.
	nodes = slices.Clone(nodes)
	for i := range nodes {
		n := &nodes[i]
		n.fault = n.findFault()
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
	return index
}

// outranks chooses between two Nodes with the same instance or private address. That happens when a
// renamed machine leaves its old Node behind, and when a deleted instance's address is given to a new one.
func (n *Node) outranks(other *Node) bool {
	switch {
	case other == nil:
		return true
	case n.fault.Dead() != other.fault.Dead():
		return other.fault.Dead()
	case n.Instance == nil:
		return false
	}
	return other.Instance == nil || n.Name < other.Name
}

// placementNodes describes the Nodes, with the room that the project's addresses leave them.
func (c *cluster) placementNodes() []placement.Node {
	type load struct {
		instanceID string
		kind       oxideapi.Kind
	}
	attached := map[load]int{}
	for _, a := range c.addresses.All() {
		attached[load{a.InstanceID, a.Kind}]++
	}
	nodes := make([]placement.Node, 0, len(c.nodes.all))
	for _, n := range c.nodes.all {
		node := placement.Node{Name: n.Name, Labels: n.Labels, Fault: n.fault, LeaseOverdue: n.LeaseOverdue, AttachBackoff: n.AttachBackoff}
		if n.Instance != nil {
			id := n.Instance.Id
			if c.nodes.byInstance[id] != n {
				continue
			}
			_, node.IPv4 = n.privateIP(oxide.IpVersionV4)
			_, node.IPv6 = n.privateIP(oxide.IpVersionV6)
			node.InTransition = n.Instance.RunState != oxide.InstanceStateRunning
			ephemeral := len(instances.IPs(n.Node, corev1.NodeExternalIP))
			node.NATRoom = n.FloatingIPRoom(attached[load{id, oxideapi.FloatingIP}] + ephemeral)
			node.RoutedRoom = maxExternalSubnets - attached[load{id, oxideapi.ExternalSubnet}]
		}
		nodes = append(nodes, node)
	}
	return nodes
}
