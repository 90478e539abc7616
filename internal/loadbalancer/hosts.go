package loadbalancer

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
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

// host is a Node with a providerID of ours.
type host struct {
	node *corev1.Node
	// instance is nil when it has gone.
	instance *inventory.Instance
	fault    placement.Reason
	// overdue means that its Lease is, though the fault may be the control plane's.
	overdue bool
}

func newHost(node *corev1.Node, instance *inventory.Instance, silent bool) *host {
	h := &host{node: node, instance: instance}
	switch {
	case instance == nil || !alive(instance.RunState):
		h.fault = placement.InstanceDown
	case !kube.Ready(node):
		h.fault = placement.NotReady
	case silent:
		h.fault = placement.Silent
	case kube.Uninitialized(node):
		h.fault = placement.Uninitialized
	case excluded(node):
		h.fault = placement.Excluded
	case node.Spec.Unschedulable || node.DeletionTimestamp != nil ||
		slices.ContainsFunc(drainTaints, func(key string) bool { return kube.HasTaint(node, key) }):
		h.fault = placement.Draining
	}
	return h
}

// alive takes a state that we do not know as alive: in doubt, nothing moves.
func alive(state oxide.InstanceState) bool {
	return !slices.Contains([]oxide.InstanceState{
		oxide.InstanceStateCreating, oxide.InstanceStateStarting, oxide.InstanceStateStopping,
		oxide.InstanceStateStopped, oxide.InstanceStateFailed, oxide.InstanceStateDestroyed,
	}, state)
}

// excluded reads the label as upstream does: only a false value cancels it.
func excluded(node *corev1.Node) bool {
	value, present := node.Labels[corev1.LabelNodeExcludeBalancers]
	if !present {
		return false
	}
	exclude, err := strconv.ParseBool(value)
	return exclude || err != nil
}

// privateIPs are the addresses at which NATed traffic arrives.
func (h *host) privateIPs() []netip.Addr {
	if h.instance == nil {
		return instances.IPs(h.node, corev1.NodeInternalIP)
	}
	return h.instance.PrimaryNIC().IPs
}

func (h *host) privateIP(family oxide.IpVersion) (netip.Addr, bool) {
	for _, ip := range h.privateIPs() {
		if familyOf(ip) == family {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

func (h *host) has(a *address) bool {
	return h != nil && h.instance != nil && a.InstanceID == h.instance.Id
}

// natRoom is how many more floating IPs fit beside the given floating and ephemeral ones.
func (h *host) natRoom(attached int) int {
	return maxExternalIPs - len(h.privateIPs()) - attached
}

// hosts indexes the cluster's hosts.
type hosts struct {
	all                []*host
	byName, byInstance map[string]*host
	byIP               map[netip.Addr]*host
}

func indexHosts(all []*host) hosts {
	hs := hosts{all, make(map[string]*host, len(all)), make(map[string]*host, len(all)), make(map[netip.Addr]*host, len(all))}
	// A machine that was renamed leaves a dead Node behind, and a deleted one's address may be reused.
	outranks := func(h, other *host) bool {
		return other == nil || other.fault.Dead() && !h.fault.Dead() ||
			other.fault.Dead() == h.fault.Dead() && h.instance != nil && (other.instance == nil || h.node.Name < other.node.Name)
	}
	for _, h := range all {
		hs.byName[h.node.Name] = h
		if h.instance != nil && outranks(h, hs.byInstance[h.instance.Id]) {
			hs.byInstance[h.instance.Id] = h
		}
		for _, ip := range h.privateIPs() {
			if outranks(h, hs.byIP[ip]) {
				hs.byIP[ip] = h
			}
		}
	}
	return hs
}

// forPlacement describes the hosts, with the room that the project's addresses leave them.
func (hs hosts) forPlacement(l ledger, shunned func(node string) bool) []placement.Node {
	type load struct {
		instanceID string
		kind       oxideapi.Kind
	}
	attached := map[load]int{}
	for _, a := range l.all {
		attached[load{a.InstanceID, a.Kind}]++
	}
	nodes := make([]placement.Node, 0, len(hs.all))
	for _, h := range hs.all {
		node := placement.Node{Name: h.node.Name, Labels: h.node.Labels, Fault: h.fault, LeaseOverdue: h.overdue, AttachBackoff: shunned(h.node.Name)}
		if h.instance != nil {
			if hs.byInstance[h.instance.Id] != h {
				continue
			}
			_, node.IPv4 = h.privateIP(oxide.IpVersionV4)
			_, node.IPv6 = h.privateIP(oxide.IpVersionV6)
			node.InTransition = h.instance.RunState != oxide.InstanceStateRunning
			node.NATRoom = h.natRoom(attached[load{h.instance.Id, oxideapi.FloatingIP}] + len(instances.IPs(h.node, corev1.NodeExternalIP)))
			node.RoutedRoom = maxExternalSubnets - attached[load{h.instance.Id, oxideapi.ExternalSubnet}]
		}
		nodes = append(nodes, node)
	}
	return nodes
}
