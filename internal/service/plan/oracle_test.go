package plan

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// The oracle applies the manual's hard rules to every Node, by brute force and with none of the planner's code.

// need is one address, or the wish for one, with the Services that use it.
type need struct {
	// address is nil if it has not been allocated. pool is then the one that it is to come from, or "".
	address  *oxideapi.Address
	pool     string
	family   oxideapi.Family
	floating bool
	users    []*corev1.Service
}

func (m *model) needOf(a *oxideapi.Address) need {
	n := need{address: a, pool: poolNameOf(a), family: oxideapi.FamilyOf(a.IP), floating: a.Kind == oxideapi.FloatingIP}
	for _, s := range m.services {
		if request.NeedsLoadBalancer(s) && publishesIP(s, a) {
			n.users = append(n.users, s)
		}
	}
	return n
}

func poolNameOf(a *oxideapi.Address) string { return strings.TrimSuffix(a.PoolID, "-id") }

func ownerIn(a *oxideapi.Address) ownership.Owner {
	if mark, _ := ownership.ParseAddressMark(a.Description); mark.ClusterID == clusterID {
		return mark.Owner
	}
	return ownership.Owner{}
}

// mayUse applies loadBalancer.pools, and a Service's own wish to be internal.
func (m *model) mayUse(s *corev1.Service, a *oxideapi.Address) bool {
	asked, _ := request.Parse(s)
	if asked.InternalKey != "" && !a.IP.IsPrivate() {
		return false
	}
	for _, rule := range m.settings.Pools {
		covers := func(pattern string) bool { matched, _ := path.Match(pattern, s.Namespace); return matched }
		if rule.Name == poolNameOf(a) && (rule.Namespaces == nil || slices.ContainsFunc(rule.Namespaces, covers)) {
			return true
		}
	}
	return len(m.settings.Pools) == 0
}

func (m *model) hasEndpoint(s *corev1.Service, on *machine) bool {
	return s.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal || slices.ContainsFunc(
		m.endpoints[types.NamespacedName{Namespace: s.Namespace, Name: s.Name}][0].Endpoints,
		func(e discoveryv1.Endpoint) bool { return *e.NodeName == on.node.Name })
}

func (m *machine) privateIP(family oxideapi.Family) netip.Addr { return m.instance.PrivateIP(family) }

func (m *machine) alive() bool {
	return m.instance.RunState == oxide.InstanceStateRunning && m.node.Status.Conditions[0].Status == corev1.ConditionTrue
}

func listsIP(s *corev1.Service, ip netip.Addr) bool {
	return slices.ContainsFunc(s.Status.LoadBalancer.Ingress, func(entry corev1.LoadBalancerIngress) bool { return entry.IP == ip.String() })
}

// broken returns every rule that the need would break on the machine. For a port, it also names what has that.
func (m *model) broken(n need, on *machine) (rules sets.Set[placement.Reason], portUsers sets.Set[string]) {
	rules, portUsers = sets.New[placement.Reason](), sets.New[string]()
	note := func(reason placement.Reason, isBroken bool) {
		if isBroken {
			rules.Insert(reason)
		}
	}
	_, excluded := on.node.Labels[corev1.LabelNodeExcludeBalancers]
	note(placement.InstanceDown, on.instance.RunState != oxide.InstanceStateRunning)
	note(placement.NotReady, on.node.Status.Conditions[0].Status != corev1.ConditionTrue)
	note(placement.ProbeFailed, on.checked)
	note(placement.Excluded, excluded)
	note(placement.NoFamily, !on.privateIP(n.family).IsValid())
	for _, rule := range m.settings.Pools {
		note(placement.Selector, rule.Name == n.pool && rule.NodeSelector != nil && !rule.NodeSelector.Matches(labels.Set(on.node.Labels)))
	}
	for _, s := range n.users {
		_, edge := on.node.Labels["edge"]
		_, gpu := on.node.Labels["gpu"]
		chooses := s.Annotations[request.AnnotationNodeSelector] != ""
		asked, err := request.Parse(s)
		byDefault := !chooses && m.settings.Defaults.NodeSelector != nil && err == nil && len(asked.Unknown) == 0
		note(placement.Selector, (chooses && !edge) || (byDefault && gpu))
		note(placement.NoEndpoint, !m.hasEndpoint(s, on))
		if n.floating {
			note(placement.PortReserved, s.Spec.Ports[0].Port == 22)
			portUsers.Insert(m.usersOfPort(n, s.Spec.Ports[0].Port, on)...)
		}
	}
	note(placement.PortConflict, portUsers.Len() > 0)
	note(placement.PrivateBesidePublic, m.mixes(n, on))
	note(placement.Sibling, slices.ContainsFunc(m.addresses, func(other *oxideapi.Address) bool {
		isSibling := other != n.address && oxideapi.FamilyOf(other.IP) == n.family && ownerIn(other) == n.owner()
		return isSibling && other.InstanceID == on.instance.Id && !n.replaces(other)
	}))
	return rules, portUsers
}

func (n need) owner() ownership.Owner {
	if n.address != nil {
		return ownerIn(n.address)
	}
	return ownerOf(n.users[0])
}

// replaces reports that the other address is in the same place among its owner's.
func (n need) replaces(other *oxideapi.Address) bool {
	if n.address == nil {
		return false
	}
	own, _ := ownership.ParseAddressMark(n.address.Description)
	theirs, _ := ownership.ParseAddressMark(other.Description)
	return own.Index == theirs.Index
}

func (m *model) usersOfPort(n need, port int32, on *machine) (names []string) {
	for _, other := range m.services {
		if slices.Contains(n.users, other) || other.Spec.Ports[0].Port != port || !on.privateIP(n.family).IsValid() {
			continue
		}
		// An address takes its ports as soon as it arrives, even on a dead Node that no status lists.
		arrives := slices.ContainsFunc(m.addresses, func(a *oxideapi.Address) bool {
			isTheirs := a != n.address &&
				(ownerIn(a) == ownership.ServiceOwner(other) || publishesIP(other, a) || m.sharesUnpublished(other, a))
			return isTheirs && !m.isMidReplacement(a) && a.InstanceID == on.instance.Id &&
				a.Kind == oxideapi.FloatingIP && oxideapi.FamilyOf(a.IP) == n.family
		})
		// A sharer that is refused still shows the address, which brings none of its ports along.
		arrives = arrives && kube.ServiceCondition(other, kube.ServingCondition).Reason != reasons.SharerWaitsForNode.Name
		if listsIP(other, on.privateIP(n.family)) || (arrives && request.NeedsLoadBalancer(other) && ownerOf(other) != n.owner()) {
			names = append(names, "Service "+other.Name)
		}
	}
	for _, pod := range m.pods {
		if pod.Spec.NodeName == on.node.Name && pod.Spec.Containers[0].Ports[0].HostPort == port {
			names = append(names, "pod "+pod.Labels["app"])
		}
	}
	return names
}

// sharesUnpublished reports that the address has the Service's shared-ip key, and that no status says who really shares it.
func (m *model) sharesUnpublished(s *corev1.Service, a *oxideapi.Address) bool {
	return ownerIn(a) == ownerOf(s) && len(m.needOf(a).users) == 0
}

// mixes reports that the machine would have a private floating IP beside a public address. Only IPv4 has private ones.
func (m *model) mixes(n need, on *machine) bool {
	if n.address == nil || !n.floating || n.family != oxideapi.IPv4 || m.settings.MixPrivateAndPublic {
		return false
	}
	private := n.address.IP.IsPrivate()
	return (private && len(on.node.Status.Addresses) > 1) || slices.ContainsFunc(m.addresses, func(other *oxideapi.Address) bool {
		beside := other.InstanceID == on.instance.Id && other.Kind == oxideapi.FloatingIP && other.IP.Is4()
		return beside && other.IP.IsPrivate() != private && ownerIn(other) != n.owner()
	})
}

// isMidReplacement reports that the address is in no status, while its owner has another in the same place.
func (m *model) isMidReplacement(a *oxideapi.Address) bool {
	return len(m.needOf(a).users) == 0 && slices.ContainsFunc(m.addresses, func(other *oxideapi.Address) bool {
		return len(m.needOf(other).users) > 0 && other.IP.Is4() == a.IP.Is4() && ownerIn(other) == ownerIn(a) && m.needOf(a).replaces(other)
	})
}

// breaksOnMove is broken, less what the holder has too: a move is excused from a pod's port and from a mix if the target is no worse.
func (m *model) breaksOnMove(n need, holder, target *machine) sets.Set[placement.Reason] {
	rules, portUsers := m.broken(n, target)
	if holder == nil {
		return rules
	}
	had, hadUsers := m.broken(n, holder)
	isNew := func(name string) bool { return !hadUsers.Has(name) || strings.HasPrefix(name, "Service") }
	if !slices.ContainsFunc(sets.List(portUsers), isNew) {
		rules.Delete(placement.PortConflict)
	}
	if had.Has(placement.PrivateBesidePublic) && n.address.IP.IsPrivate() {
		rules.Delete(placement.PrivateBesidePublic)
	}
	return rules
}

// takers names the Nodes, other than its holder, that could take the address.
func (m *model) takers(n need, ignoring ...placement.Reason) (names []string) {
	holder := m.holderOf(n.address)
	for _, on := range m.machines {
		if on != holder && m.breaksOnMove(n, holder, on).Delete(ignoring...).Len() == 0 {
			names = append(names, on.node.Name)
		}
	}
	return names
}

func (m *model) holderOf(a *oxideapi.Address) *machine {
	if a == nil || a.InstanceID == "" || a.InstanceID == foreignInstance {
		return nil
	}
	return m.node(m.nameOf(a.InstanceID))
}

// exposedAlready reports that a private address on the machine answers on a public one, so that another public one makes that no worse.
func (m *model) exposedAlready(on *machine) bool {
	return slices.ContainsFunc(m.addresses, func(a *oxideapi.Address) bool {
		return a.InstanceID == on.instance.Id && a.IP.IsPrivate() && m.mixes(m.needOf(a), on)
	})
}

// checkAttach applies the rules that nothing but a user's change can break, to a move that was planned with the cluster as it is.
func (m *model) checkAttach(a *oxideapi.Address, target *machine) {
	n := m.needOf(a)
	for _, s := range m.services {
		if ownerOf(s) == n.owner() && m.mayUse(s, a) {
			m.shown.Insert(string(s.UID) + a.ID)
		}
	}
	rules, _ := m.broken(n, target)
	if len(n.users) > 1 {
		// Sharers may ask for more than any Node has.
		rules.Delete(placement.Selector, placement.NoEndpoint)
	}
	// A detached address may go back to the unfit Node that it had, and one that replaces another joins it there.
	stays := m.lastHolder[a.ID] == target.node.Name || slices.ContainsFunc(m.services, func(s *corev1.Service) bool {
		return ownerOf(s) == n.owner() && listsIP(s, target.privateIP(n.family))
	}) || slices.ContainsFunc(m.addresses, func(other *oxideapi.Address) bool {
		return other.InstanceID == target.instance.Id && ownerIn(other) == n.owner()
	})
	if stays {
		rules.Delete(placement.Selector, placement.NoEndpoint, placement.Excluded)
	}
	if rules.HasAny(placement.InstanceDown, placement.NotReady, placement.Excluded, placement.Selector, placement.NoFamily) {
		m.failf("%s is attached to %s, against the rules %v", a.IP, target.node.Name, sets.List(rules))
	}
	// No client knows an address that was replaced during its first attach, and it is released at once.
	besideStray := slices.ContainsFunc(m.addresses, func(stray *oxideapi.Address) bool {
		replaced := slices.ContainsFunc(m.addresses, func(next *oxideapi.Address) bool {
			return next.IP.IsPrivate() != stray.IP.IsPrivate() && ownerIn(next) == ownerIn(stray) && m.needOf(next).replaces(stray)
		})
		return replaced && stray.InstanceID == target.instance.Id && len(m.needOf(stray).users) == 0
	})
	if rules.Has(placement.PrivateBesidePublic) && !stays && m.lastHolder[a.ID] == "" && !besideStray {
		m.failf("%s, which has never been attached, is mixed with the other kind on %s", a.IP, target.node.Name)
	}
}

// checkGranted fails if a status gains an address that its Service may not have.
func (m *model) checkGranted(s *corev1.Service, entries Ingress) {
	for _, a := range m.addresses {
		gains := !publishesIP(s, a) && slices.ContainsFunc(entries, func(e corev1.LoadBalancerIngress) bool { return e.IP == a.IP.String() })
		// One that was allocated before its pool was forbidden counts as published while a sibling from that pool is.
		siblingShown := slices.ContainsFunc(m.addresses, func(other *oxideapi.Address) bool {
			own, theirs := address.New(clusterID, *a).Mark, address.New(clusterID, *other).Mark
			return publishesIP(s, other) && other.PoolID == a.PoolID && own.Owner == theirs.Owner && own.Index != theirs.Index
		})
		if gains && !m.mayUse(s, a) && !m.shown.Has(string(s.UID)+a.ID) && !siblingShown {
			m.failf("%s is given %s, which it may not have", s.Name, a.IP)
		}
	}
}

// checkPlacement judges each published address of a settled cluster.
func (m *model) checkPlacement(result Result) {
	for _, a := range m.addresses {
		n, holder := m.needOf(a), m.holderOf(a)
		// A sharer that has left, or is refused, keeps the address in its status and has no say in where it is.
		if len(n.users) == 0 || slices.ContainsFunc(n.users, func(s *corev1.Service) bool { return !m.isMember(result, s, a) }) {
			continue
		}
		rules := sets.New(placement.InstanceDown)
		if holder != nil {
			rules, _ = m.broken(n, holder)
		}
		if !a.IP.IsPrivate() {
			// Of a public and a private address on one Node, it is the private one that must leave.
			rules.Delete(placement.PrivateBesidePublic)
		}
		better := slices.DeleteFunc(m.takers(n), func(name string) bool {
			strict, _ := m.broken(n, m.node(name))
			// A Node with the holder's own clash is better only than a holder that has some other fault too.
			return strict.Len() > 0 && rules.Clone().Delete(placement.PortConflict, placement.PrivateBesidePublic).Len() == 0
		})
		if rules.Len() > 0 && len(better) > 0 && !rules.Equal(sets.New(placement.Sibling)) {
			m.failf("%s breaks %v where it is, and %v could take it", a.IP, sets.List(rules), better)
		}
		m.checkState(result, n, rules)
	}
}

func resultOf(result Result, s *corev1.Service) ServiceResult {
	return result.Services[slices.IndexFunc(result.Services, func(r ServiceResult) bool { return r.Service == s })]
}

func (m *model) isMember(result Result, s *corev1.Service, a *oxideapi.Address) bool {
	return ownerOf(s) == ownerIn(a) && !strings.Contains(fmt.Sprint(resultOf(result, s).Warnings), "cannot share")
}

func (m *model) checkState(result Result, n need, rules sets.Set[placement.Reason]) {
	a, s := n.address, n.users[0]
	r := resultOf(result, s)
	if len(n.users) > 1 || m.holderOf(a) == nil {
		return
	}
	if r.State == Served && (rules.Len() > 0 || !m.mayUse(s, a)) {
		m.failf("%s is called served, though %s breaks %v, or is not allowed", s.Name, a.IP, sets.List(rules))
	}
	takers := m.takers(n, placement.NoEndpoint)
	if !a.IP.IsPrivate() && len(takers) == 0 {
		takers = slices.DeleteFunc(m.takers(n, placement.NoEndpoint, placement.PrivateBesidePublic), func(name string) bool {
			return !m.exposedAlready(m.node(name))
		})
		if len(takers) > 0 {
			// Whether such a Node counts depends on which of its private addresses are exposed.
			return
		}
	}
	if hasStandby := !slices.Contains(r.NoStandby, a.IP); hasStandby != (len(takers) > 0) {
		m.failf("%s of %s is said to have a standby: %t, and %v could take it", a.IP, s.Name, hasStandby, takers)
	}
}

// checkCauses takes the slots from the planner, as its claims, and checks each cause that it counts against the Nodes.
func (m *model) checkCauses(snapshot Snapshot) {
	c := readCluster(snapshot, Memory{}, m.now)
	groups, _ := c.groupServices()
	matched, _, _ := c.matchAddresses(groups)
	pools := map[*slot]string{}
	for _, g := range matched {
		for _, sl := range g.slots {
			if step, allocates := sl.step.(Allocate); allocates {
				pools[sl] = step.Pool
			}
		}
	}
	c.placeSlots(matched, Memory{})
	for _, g := range matched {
		for _, sl := range g.slots {
			// Allocations that keep failing are promised Nodes which hold nothing of theirs.
			if !sl.decision.NoBetterNode || m.jobs[sl.job(AcquireJob)].Err != nil || sl.decision.Reason == placement.PortReserved {
				continue
			}
			n := need{family: sl.Family, floating: g.lead.request.Kind == oxideapi.FloatingIP, pool: pools[sl]}
			if sl.current != nil {
				n = m.needOf(m.address(sl.current.ID))
			}
			n.users = objectsOf(sl.users)
			m.checkCausesOf(n, sl.decision)
		}
	}
}

func (m *model) checkCausesOf(n need, d placement.Decision) {
	counted, others := 0, slices.DeleteFunc(slices.Clone(m.machines), func(on *machine) bool { return on.node.Name == d.Node })
	for _, cause := range d.RuledOut {
		holds := 0
		for _, on := range others {
			rules, _ := m.broken(n, on)
			if rules.Has(cause.Reason) || (cause.Reason == placement.Draining && on.node.Spec.Unschedulable) {
				holds++
			}
		}
		if counted += cause.Nodes; holds < cause.Nodes {
			m.failf("%s is told that %v, which is true of %d", n.users[0].Name, cause, holds)
		}
	}
	if counted != len(others) {
		m.failf("%s is told of %d Nodes, and there are %d: %v", n.users[0].Name, counted, len(others), d.RuledOut)
	}
}
