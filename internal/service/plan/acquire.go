package plan

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/config"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// clusterAPIPrefix begins the name of the floating IP in front of a Cluster API control plane.
const clusterAPIPrefix = "capi-fip-"

// acquire adds the steps that get a slot the address that it lacks, or warns and adds none.
func (m matcher) acquire(sl *slot, d desiredAddress) {
	g, existing := sl.group, cmp.Or(d.named, m.Addresses.ByIP(d.ip))
	sl.awaitsNamedIP = existing == nil && d.ip.IsValid() && !m.atCap(g) && (g.mode == modeNormal || !g.hasFinalizer())
	switch {
	case g.mode != modeNormal, sl.optional && m.mayBeMeantToStayPrivate(g):
	case existing != nil && m.refusal(g.serviceGroup, existing) != nil:
		m.warn(*m.refusal(g.serviceGroup, existing), g.members...)
	case existing != nil:
		g.steps = append(g.steps, m.claim(sl, d, existing)...)
	default:
		refusal := m.allocate(sl, d)
		sl.awaitsNamedIP = sl.awaitsNamedIP && refusal == nil
		if refusal != nil && !sl.optional {
			m.warn(*refusal, g.members...)
		}
	}
}

// mayBeMeantToStayPrivate reports that the group's IPv4 address is by choice not from the silo's default pool, and is not known to
// be public. Such a group is given no IPv6 address unasked, since that would probably be public.
func (c *cluster) mayBeMeantToStayPrivate(g *matchedGroup) bool {
	chosen := g.lead.request.Specific() || len(c.Settings.Defaults.FloatingIPPools) == 1 || len(c.Settings.Pools) > 0 ||
		g.lead.request.InternalKey != ""
	return chosen && !slices.ContainsFunc(c.Addresses.OwnedBy(g.owner), func(a *address.Address) bool { return address.IsPublic(a.IP) })
}

// allocate gives the slot the step that makes its address, or the lookup that must come first. Or it returns why there can be none.
func (m matcher) allocate(sl *slot, d desiredAddress) *reasons.Warning {
	g, mark := sl.group, m.newMark(sl)
	step := Allocate{Slot: sl.SlotKey, Kind: d.kind, Grant: m.grantOf(g.members...)}
	if err := m.Addresses.Listings[d.kind].PoolsErr; err != nil {
		return new(StepFailed("tell which pools the Service may use", err))
	}
	switch {
	case d.pool != "":
		mark.Pool = d.hiddenPool
		if refusal := step.Grant.RefusesPool(m.Addresses.PoolNamed(d.kind, d.pool)); refusal != nil {
			return refusal
		}
	case d.anyWillDo():
		var refusal *reasons.Warning
		if d.pool, sl.step, refusal = m.defaultPool(g, d); sl.step != nil || refusal != nil {
			return refusal
		}
		sl.lostIP = g.unclaimedLostIP(d.Family)
	}
	step.LostIP, step.Allocation = sl.lostIP, oxideapi.Allocation{Description: mark.String(), IP: d.ip, Pool: d.pool, Version: d.Family}
	if m.atCap(g) && !step.LostIP.IsValid() {
		return new(reasons.TooManyUnused.Warningf("Namespace %s has %d unused addresses, so it gets no new one",
			g.owner.Namespace, m.unused[g.owner.Namespace]))
	}
	sl.awaitsNamedIP = sl.awaitsNamedIP || step.LostIP.IsValid()
	step.Namesakes = m.Addresses.Namesakes(g.owner)
	step.Name = ownership.AddressName(m.ClusterID, g.owner, sl.Index, step.Allocation, func(name string) bool {
		return m.Addresses.Named(d.kind, name) != nil
	})
	sl.step = step
	return nil
}

// unclaimedLostIP returns the first lost IP of that family in the members' statuses which no slot is about to try for.
func (g *matchedGroup) unclaimedLostIP(family oxideapi.Family) netip.Addr {
	for _, member := range g.members {
		for _, ip := range member.published.lostIPs {
			if oxideapi.FamilyOf(ip) == family && !g.anySlot(func(sl *slot) bool { return sl.lostIP == ip }) {
				return ip
			}
		}
	}
	return netip.Addr{}
}

// defaultPool returns the pool for a group that names none, or "" for the silo's default. Or it returns the lookup that must come first.
func (c *cluster) defaultPool(g *matchedGroup, d desiredAddress) (pool string, lookup Step, refusal *reasons.Warning) {
	if key := g.lead.request.ExcusedKey; key != "" {
		return "", nil, new(reasons.ForeignAnnotation.Warningf("%s is another provider's, and none of our annotations chooses the IP%s address",
			key, d.Family))
	}
	for _, sibling := range g.current() {
		// Raising the count must not make a private Service public, whatever the default is by now.
		if pool := c.Addresses.PoolOf(sibling); sibling.Kind == d.kind && sibling.Family() == d.Family && !address.IsPublic(sibling.IP) {
			return cmp.Or(pool.Name, pool.ID), nil, c.grantOf(g.lead).RefusesPool(pool)
		}
	}
	source := request.Source{Kind: d.kind, Families: []oxideapi.Family{oxideapi.IPv4, oxideapi.IPv6}, Count: 1,
		Pools: c.Settings.Defaults.FloatingIPPools}
	if d.kind == oxideapi.ExternalSubnet {
		source.Pools = c.Settings.Defaults.SubnetPools
	}
	byFamily, lookups, err := c.desiredAddresses(source)
	switch {
	case err != nil:
		return "", nil, new(reasons.PoolMissing.Warningf("The pool in loadBalancer.defaults cannot be used: %v", err))
	case len(lookups) > 0:
		return "", lookups[0], nil
	}
	pool = byFamily[slices.Index(source.Families, d.Family)].pool
	if len(c.Settings.Pools) > 0 {
		pool, refusal = c.grantOf(g.lead).DefaultPool(c.Addresses, d.kind, d.Family, pool)
	}
	return pool, nil, refusal
}

// claim returns the step that marks an existing address, which the group names, as its own. Or it warns and returns none.
func (m matcher) claim(sl *slot, d desiredAddress, a *address.Address) []Step {
	g, mark := sl.group, m.markFor(sl, a)
	switch {
	case a == m.controlPlaneIP:
		m.warn(reasons.AddressTaken.Warningf("%s (%s) is the control plane's", a.IP, a.Name), g.members...)
		return nil
	case a.Kind == d.kind && m.transferable(a, g.owner.Namespace) && mark.Fits(a.Description):
	case a.ForeignMark.ClusterID != "":
		m.warn(reasons.AddressOfAnotherCluster.Warningf("%s (%s) belongs to cluster %s", a.IP, a.Name, a.ForeignMark.ClusterID), g.members...)
		return nil
	case d.named != nil:
		if why := m.whyNotBorrow(g, a, mark); why != "" {
			m.warn(reasons.AddressNotBorrowable.Warningf("Floating IP %s cannot be used: %s", a.Name, why), g.members...)
			return nil
		}
	case a.Kind == oxideapi.FloatingIP && !ownership.OwnedByACCM(a.Description) && !strings.HasPrefix(a.Name, clusterAPIPrefix):
		m.warn(reasons.AddressMadeByHand.Warningf("%s is taken by floating IP %s", a.IP, a.Name), g.members...)
		return nil
	case a.Mark.Owner.Shared && g.owner.Shared && a.Mark.Owner.Name == g.owner.Name && a.Mark.Owner != g.owner:
		m.warn(reasons.AddressTaken.Warningf("%s is taken by %s, and a shared-ip key counts only within its namespace", a.IP, a.Mark.Owner),
			g.members...)
		return nil
	default:
		m.warn(reasons.AddressTaken.Warningf("%s is taken by %s %s", a.IP, a.Kind, a.Name), g.members...)
		return nil
	}
	m.promised.Insert(a)
	return []Step{SetMark{a, mark}}
}

// transferable reports that the address is retained or an orphan, so that any Service of its namespace may have it.
func (m matcher) transferable(a *address.Address, namespace string) bool {
	return m.isUnused(a) && a.Mark.Owner.Namespace == namespace && len(m.publishers[a]) == 0 && !m.onForeignInstance(a) && !m.promised.Has(a)
}

// isUnused reports that the address is ours and retained or an orphan, or is about to be.
func (m matcher) isUnused(a *address.Address) bool {
	if !a.Ours() || slices.ContainsFunc(m.publishers[a], (*service).isLive) {
		return false
	}
	if g := m.groups.of(a); g != nil {
		// Its owner has the first right to it, unless that has settled on another.
		hasAnother := g.anyMember(func(s *service) bool { return hasFamily(s.published.addresses, a.Family()) })
		return a.Mark.Idle() && !g.lead.request.NamesAddress(a.Address) && hasAnother
	}
	deleting := m.deletingByOwner[a.Mark.Owner]
	return len(deleting) == 0 || retainAsked(a, deleting)
}

func (m matcher) countUnused() map[string]int {
	if m.Settings.MaxUnusedPerNamespace == 0 {
		return nil
	}
	counts := map[string]int{}
	for _, a := range m.Addresses.All() {
		if m.isUnused(a) {
			counts[a.Mark.Owner.Namespace]++
		}
	}
	return counts
}

func (m matcher) atCap(g *matchedGroup) bool {
	return m.unused != nil && m.unused[g.owner.Namespace] >= m.Settings.MaxUnusedPerNamespace
}

// whyNotBorrow says why the group may not put its mark on an existing floating IP, or returns "".
func (m matcher) whyNotBorrow(g *matchedGroup, a *address.Address, mark ownership.AddressMark) string {
	// One that has only lost its mark is attached already, and may stay so.
	inUseByGroup := g.publishes(a) && !m.onForeignInstance(a)
	switch {
	case strings.HasPrefix(a.Name, clusterAPIPrefix):
		return "it is Cluster API's"
	case a.Ours():
		return fmt.Sprintf("it belongs to %s", a.Mark.Owner)
	case ownership.OwnedByACCM(a.Description):
		return "its description shows that a cloud controller manager owns it"
	case !config.MatchesAny(m.Settings.Adoptable, a.Name):
		return "it does not match loadBalancer.adoptable in the cloud config"
	case a.InstanceID != "" && !inUseByGroup:
		return "it is attached to an instance"
	case !mark.Fits(a.Description):
		return "its description leaves no room for the ownership mark; shorten it"
	case m.promised.Has(a):
		return "an older Service asks for it too"
	}
	return ""
}

// mayRegainAddress reports that the step, whose last try ended with lastErr, may yet bring
// back an address that only the group's statuses record. They must keep it until that is settled.
func (g *matchedGroup) mayRegainAddress(step Step, lastErr error) bool {
	switch step := step.(type) {
	case FindPool:
		return lastErr == nil && g.anyMember(func(s *service) bool { return len(s.published.lostIPs) > 0 })
	case Allocate:
		return step.LostIP.IsValid() && (lastErr == nil || errors.Is(lastErr, ErrLostIPMayBeFree))
	case SetMark:
		return g.publishes(step.Address) && !step.Address.Ours()
	}
	return false
}
