package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

// Ingress is a Service's status.loadBalancer.ingress.
type Ingress = []corev1.LoadBalancerIngress

// darkGrace is how long a dark address stays in the status while a sibling works. A failover is quicker, and so changes no DNS record.
const darkGrace = 10 * time.Second

// statusOf returns the entries that a member's status should have now.
func (s *scheduler) statusOf(g *matchedGroup, member *service, steps acquisition, groups grouping) Ingress {
	current := g.current()
	showsOwn := slices.ContainsFunc(current, member.published.has)
	switch {
	case !showsOwn && (steps.firstTry || g.anySlot(s.onFirstTry)):
		// Tools take the first status that they see, so addresses that are made together are published together.
	case steps.mayRegain && !g.anySlot(s.detaches), len(current) == 0 && g.anySlot((*slot).hasUnmarked):
		// The status is all that ties a lost or a contested address to its Service.
	case slices.ContainsFunc(current, func(a *address.Address) bool { return s.sharedPortInUse(member, a) }):
	case len(current) == 0:
		return s.statusWithoutAddress(member, groups)
	default:
		return s.buildStatus(g, member, steps.mayRegain)
	}
	return member.Status.LoadBalancer.Ingress
}

// onFirstTry reports that the slot's address is on its way to its first Node, and that nothing has gone wrong so far.
func (s *scheduler) onFirstTry(sl *slot) bool {
	progress, needed := s.memory.moves[sl.job(MoveJob)]
	return needed && progress.announced == "" && s.Jobs[sl.job(MoveJob)].Err == nil
}

// buildStatus returns the public addresses, and then the private addresses of the Nodes at which a floating IP's traffic
// arrives, or is about to. An entry that other Services may have too lists this one's ports, so that after a port edit,
// and even after a restart, we know who had a port first.
func (s *scheduler) buildStatus(g *matchedGroup, member *service, keepLostIPs bool) Ingress {
	ports := make([]corev1.PortStatus, len(member.Spec.Ports))
	for i, port := range member.Spec.Ports {
		ports[i] = corev1.PortStatus{Port: port.Port, Protocol: port.Protocol}
	}
	var public, private Ingress
	for _, sl := range g.slots {
		a := s.shownAddress(sl, member)
		if a == nil {
			continue
		}
		published := s.publishes(sl, member, a)
		if published {
			public = append(public, publicEntry(member, a, ports))
		}
		siblingShown := sl.anySibling(func(other *slot) bool { return member.published.has(other.current) })
		if a.Kind != oxideapi.FloatingIP || (!published && !siblingShown) {
			continue
		}
		for _, n := range s.nodesToList(sl, a) {
			ip := n.Instance.PrivateIP(sl.Family)
			if ip.IsValid() && !slices.ContainsFunc(private, func(e corev1.LoadBalancerIngress) bool { return e.IP == ip.String() }) {
				private = append(private, corev1.LoadBalancerIngress{IP: ip.String(), IPMode: new(corev1.LoadBalancerIPModeVIP), Ports: ports})
			}
		}
	}
	lost := filterStatus(member, func(ip netip.Addr, _ corev1.LoadBalancerIPMode) bool {
		return keepLostIPs && slices.Contains(member.published.lostIPs, ip)
	})
	return slices.Concat(public, lost, private)
}

func publicEntry(member *service, a *address.Address, ports []corev1.PortStatus) corev1.LoadBalancerIngress {
	// kube-proxy programs a VIP. Packets from outside never carry a floating IP, so that one is a Proxy unless pods are to call it.
	entry := corev1.LoadBalancerIngress{IP: a.IP.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}
	switch {
	case a.Kind == oxideapi.FloatingIP && !member.request.VIP:
		entry.IPMode = new(corev1.LoadBalancerIPModeProxy)
	case a.Kind == oxideapi.ExternalSubnet && a.Mark.Owner.Shared:
		entry.Ports = ports
	}
	return entry
}

// shownAddress returns the address that stands for the slot in a member's status, or nil.
// An old address does so until its replacement has reached the holder, or works elsewhere.
func (s *scheduler) shownAddress(sl *slot, member *service) *address.Address {
	switch {
	case !sl.serves(member):
		return nil
	case sl.current == nil && member.published.has(sl.unmarked):
		return sl.unmarked
	case s.targetOf(sl) == nil && !s.busy(sl), s.works(sl.group, sl.current):
		return sl.current
	}
	for _, old := range sl.replaced {
		// Placement checked the ports for the new address only. If that is a subnet, the Service may
		// have gained a port, such as 22, that the old floating IP must not have.
		portsAllowed := member.published.lists(s.holderOf(old), sl.Family) && s.reservedPortOf(member) == 0
		if s.holderOf(old) != nil && sl.group.publishes(old) && (old.Kind != oxideapi.FloatingIP || portsAllowed) {
			return old
		}
	}
	return sl.current
}

// publishes reports whether an address belongs in a member's status. Helm, Argo CD and external-dns take an address there
// for success, so none goes in until it works. One that clients know stays in, unless they have a sibling that works.
// Beside such a sibling, one needs proof to go in: it may have left for a death that this process has not seen.
func (s *scheduler) publishes(sl *slot, member *service, a *address.Address) bool {
	holder := s.holderOf(a)
	siblingWorks := func(other *slot) bool { return member.published.has(other.current) && s.reaches(other.current, member) }
	switch since, dark := s.memory.darkSince[a.ID]; {
	case member.published.has(a):
		// The status is the only right to an address that the operator's rules now forbid.
		return !dark || s.now.Before(since.Add(darkGrace)) || !sl.anySibling(siblingWorks) || s.grantOf(member).Refuses(s.Addresses, a) != nil
	case s.busy(sl):
		return false
	case holder != nil && sl.anySibling(siblingWorks) && (!s.canDeliver(a, member) || holder.unheard()):
		return false
	case holder != nil:
		return !holder.fault.Dead() && !sl.withdrawnFrom(holder)
	}
	// As on the clouds: tools and Kubernetes's own tests wait for the address before they make the pod.
	return sl.decision.LacksOnlyEndpoint && !slices.ContainsFunc(sl.group.current(), isAttached)
}

// trackDarkness remembers since when the slot's address has been detached, or on a machine that is proved dead.
// A machine that died along with the last leader has never answered this one, so for that it takes NotReady.
func (s *scheduler) trackDarkness(sl *slot) {
	a := sl.current
	if a == nil || !sl.anySibling(func(other *slot) bool { return other.current != nil }) {
		return
	}
	holder := s.holderOf(a)
	dead := holder == nil || holder.fault.ProvedDead() || (holder.fault == placement.NotReady && holder.verdict.Unreached)
	if _, inFlight := s.Calls.InFlight[a.ID]; !dead && !inFlight {
		return
	}
	since := cmp.Or(s.lastMemory.darkSince[a.ID], s.now)
	s.memory.darkSince[a.ID] = since
	if due := since.Add(darkGrace); s.now.Before(due) {
		s.wakeBy(due)
	}
}

// nodesToList returns the Nodes on which kube-proxy is to serve a floating IP: its holder, and the target of its move.
// Until a move's calls have ended, the Nodes that are listed stay so. No Node is added unless this pass has checked its ports.
func (s *scheduler) nodesToList(sl *slot, a *address.Address) (nodes []*Node) {
	names, announced := []string(nil), s.memory.moves[sl.job(MoveJob)].announced
	switch holder := s.holderOf(a); {
	case s.busy(sl):
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(sl.listed)), func(name string) bool { return name == announced })
	case holder != nil && sl.decision.Reason != placement.Drift:
		names = []string{holder.Name}
	}
	// If the address is to be replaced by a subnet, the move is the subnet's, and its target was chosen with no regard to ports.
	checked := announced == sl.decision.Node && sl.current != nil && sl.current.Kind == oxideapi.FloatingIP
	if _, listed := sl.listed[announced]; listed || checked {
		names = append(names, announced)
	}
	for _, name := range names {
		if n := s.nodes.byName[name]; n != nil && n.Instance != nil && !sl.withdrawnFrom(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// filterStatus returns the entries of a Service's status that pass.
func filterStatus(s *service, keep func(netip.Addr, corev1.LoadBalancerIPMode) bool) Ingress {
	return slices.DeleteFunc(slices.Clone(s.Status.LoadBalancer.Ingress), func(entry corev1.LoadBalancerIngress) bool {
		ip, _ := netip.ParseAddr(entry.IP)
		return !keep(ip, ptr.Deref(entry.IPMode, corev1.LoadBalancerIPModeVIP))
	})
}

// statusAfterWithdrawal returns the Service's status without those entries, and without what kube-proxy would serve in a closed family.
func (c *cluster) statusAfterWithdrawal(s *service, withdrawn []listing) Ingress {
	return filterStatus(s, func(ip netip.Addr, mode corev1.LoadBalancerIPMode) bool {
		n, family := c.nodes.byPrivateIP[ip], oxideapi.FamilyOf(ip)
		closed := family == s.request.Closed && mode != corev1.LoadBalancerIPModeProxy
		return !closed && (n == nil || !slices.Contains(withdrawn, listing{n.Name, family}))
	})
}

// statusWithoutAddress returns what is still true in the status of a Service that has no address
// of its own. One that has just stopped sharing keeps the shared address, and that address's holder,
// until it gets its own.
func (c *cluster) statusWithoutAddress(s *service, groups grouping) Ingress {
	stillUsable := slices.DeleteFunc(slices.Clone(s.published.addresses), func(a *address.Address) bool {
		return !s.mayHaveOwned(a) || (a.Kind == oxideapi.ExternalSubnet && groups.of(a).takesPortOf(s))
	})
	entries := filterStatus(s, func(ip netip.Addr, _ corev1.LoadBalancerIPMode) bool {
		return slices.ContainsFunc(stillUsable, func(a *address.Address) bool {
			return a.IP == ip || (c.nodes.byPrivateIP[ip].holds(a) && oxideapi.FamilyOf(ip) == a.Family())
		})
	})
	// As a VIP, a floating IP has its ports in kube-proxy as a subnet does. As a Proxy it can stay in the status and take none.
	for _, a := range stillUsable {
		i := slices.IndexFunc(entries, func(e corev1.LoadBalancerIngress) bool { return e.IP == a.IP.String() })
		if i >= 0 && groups.of(a).takesPortOf(s) {
			entries[i].IPMode = new(corev1.LoadBalancerIPModeProxy)
		}
	}
	return entries
}
