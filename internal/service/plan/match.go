package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// mode says how far a group's addresses may change in this pass.
type mode int

const (
	// modeNormal gets the group what it asks for, and gives up what it no longer does.
	modeNormal mode = iota
	// modeNoNewAddress allocates and borrows nothing. Either the status has an address that we cannot
	// prove ours, and must not swap, or no finalizer is there yet to keep a new address from leaking.
	modeNoNewAddress
	// modeKeep keeps the addresses that the group has, whatever it asks for: its request cannot be trusted.
	modeKeep
	// modeNoFirstAddress is modeKeep for a group that has no address in use. It is not even given one
	// that was retained for it, which could be a public one when it meant to ask for another.
	modeNoFirstAddress
	// modeTakeOver only marks the addresses in the group's status. Until they are marked, that
	// status is the only proof of its right to them, and so must not be rewritten.
	modeTakeOver
	// modeHeld changes nothing in Oxide, since something that the group depends on has not been read.
	modeHeld
)

// matchedGroup is a serviceGroup with its addresses.
type matchedGroup struct {
	*serviceGroup
	mode mode
	// unread is the cause of modeHeld.
	unread error
	// slots are in the order of the lead's ipFamilies, and then by index.
	slots []*slot
	// steps are the lookups and the marks that it needs.
	steps []Step
}

// matcher shares the project's addresses out among the groups.
type matcher struct {
	*cluster
	warnings
	groups grouping
	// promised are the addresses that an earlier group is about to mark as its own.
	promised sets.Set[*address.Address]
	// unused counts each namespace's retained and orphaned addresses, if there is a cap on those.
	unused map[string]int
}

// matchAddresses finds each group's addresses, and the steps that get it those it lacks.
// It also returns the addresses that are about to get a group's mark.
func (c *cluster) matchAddresses(groups grouping) ([]*matchedGroup, sets.Set[*address.Address], warnings) {
	m := matcher{cluster: c, warnings: warnings{}, groups: groups, promised: sets.New[*address.Address]()}
	m.unused = m.countUnused()
	matched := make([]*matchedGroup, len(groups.all))
	for i, g := range groups.all {
		matched[i] = m.match(g)
	}
	return matched, m.promised, m.warnings
}

func (m matcher) match(group *serviceGroup) *matchedGroup {
	g := &matchedGroup{serviceGroup: group}
	for _, member := range g.members {
		g.unread = cmp.Or(g.unread, m.whyUnread(member))
	}
	if g.unread != nil {
		g.mode = modeHeld
		return g
	}
	owned := m.ownedInOrderOfUse(group)
	takeovers := m.findTakeovers(g, owned)
	g.steps = slices.Concat(g.lookups, takeovers)
	switch {
	case len(takeovers) > 0:
		g.mode = modeTakeOver
	case g.members[0].mayBeMistyped() && !g.hasAddressInUse(owned):
		g.mode = modeNoFirstAddress
		return g
	case g.requestUntrusted():
		g.mode = modeKeep
	case g.anySlot((*slot).hasUnmarked) || !g.hasFinalizer():
		g.mode = modeNoNewAddress
	}

	var desired []desiredAddress
	if g.mode == modeNormal || g.mode == modeNoNewAddress {
		var err error
		desired, g.steps, err = m.desiredAddresses(g.lead.request.Source)
		if err != nil {
			m.warn(invalidRequest(err), g.members...)
		}
	}
	rest, missing := m.fillSlots(g, desired, owned)
	for _, d := range missing {
		m.acquire(g.slotAt(d.SlotKey), d)
	}
	wantedIsPublished := g.anySlot(func(sl *slot) bool { return sl.wanted && g.publishes(sl.current) })
	m.sortOutTheRest(g, rest, len(desired) > 0, wantedIsPublished)
	m.enforceGrant(g)
	g.sortSlots()
	return g
}

// fillSlots gives each slot that the group asks for an address that satisfies it. It returns what is left over on both sides.
func (m matcher) fillSlots(g *matchedGroup, desired []desiredAddress, owned []*address.Address) ([]*address.Address, []desiredAddress) {
	rest, missing := slices.Clone(owned), []desiredAddress(nil)
	for _, d := range desired {
		sl := g.slotAt(d.SlotKey)
		sl.wanted, sl.optional = true, d.anyWillDo() && g.canDoWithout(d.Family)
		willDo := func(a *address.Address) bool { return d.satisfiedBy(a) && m.refusal(g.serviceGroup, a) == nil }
		switch i := slices.IndexFunc(rest, willDo); {
		case i < 0 && sl.closed():
		case i < 0:
			missing = append(missing, d)
		case m.mayBeAnotherClusters(rest[i]):
			// Any other address with the same mark would look like a leftover to that cluster.
			g.mode, missing = modeNoNewAddress, append(missing, d)
			m.warn(reasons.AddressOnStranger.Warningf("%s has this Service's mark, and is left on instance %s, which is no Node here",
				rest[i].IP, rest[i].InstanceID), g.members...)
		default:
			mark := m.markFor(sl, rest[i])
			mark.Pool = cmp.Or(d.hiddenPool, mark.Pool)
			sl.fill(rest[i], mark)
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return rest, missing
}

// sortOutTheRest is for the owned addresses that satisfy nothing. One that is in use goes on as a stopgap until its slot has what the
// group asks for or, if its family is no longer asked for, until the other's is published. An address that has never been used
// is no stopgap: it could be public, where a private pool was misspelt.
func (m matcher) sortOutTheRest(g *matchedGroup, rest []*address.Address, asked, wantedIsPublished bool) {
	slices.SortStableFunc(rest, func(a, b *address.Address) int { return a.Mark.Index - b.Mark.Index })
	for _, a := range rest {
		sl := g.stopgapSlot(a)
		surplus := asked && !sl.wanted && (wantedIsPublished || slices.Contains(g.lead.request.Families, sl.Family))
		forbidden := m.refusal(g.serviceGroup, a) != nil && m.Addresses.Listings[a.Kind].PoolsErr == nil
		switch {
		case forbidden, surplus && !m.isLastThatWorks(g, a), asked && sl.current != nil:
			sl.replaced = append(sl.replaced, a)
		case sl.current == nil && (m.isPublished(a) || m.holderOf(a) != nil):
			sl.fill(a, m.stopgapMark(sl, a, asked))
		}
	}
}

// stopgapSlot returns the slot that the address had. If a published sibling has taken that, as when a list of named IPs is shifted,
// a published address stands in for any other that is missing.
func (g *matchedGroup) stopgapSlot(a *address.Address) *slot {
	own := g.slotAt(slotKeyOf(a))
	empty := slices.IndexFunc(g.slots, func(sl *slot) bool { return sl.Family == own.Family && sl.wanted && sl.current == nil })
	if empty >= 0 && g.publishes(a) && g.publishes(own.current) {
		return g.slots[empty]
	}
	return own
}

// isLastThatWorks reports that only this address serves the group in a family that it asks for, as when the count is
// lowered while the first address is on a lost sled.
func (c *cluster) isLastThatWorks(g *matchedGroup, a *address.Address) bool {
	return c.works(g, a) && slices.Contains(g.lead.request.Families, a.Family()) &&
		!g.anySlot(func(sl *slot) bool { return sl.Family == a.Family() && c.works(g, sl.current) })
}

// works reports that clients know the address, which may be nil, and reach the group by it.
func (c *cluster) works(g *matchedGroup, a *address.Address) bool {
	return g.publishes(a) && c.reaches(a, g.lead)
}

// stopgapMark returns the mark of an address that is used although the group asks for another, or we do not know what it asks.
func (c *cluster) stopgapMark(sl *slot, a *address.Address, asked bool) ownership.AddressMark {
	mark := a.Mark
	if !asked {
		mark.Unused, mark.OrphanedAt = false, time.Time{}
		return mark
	}
	mark = c.markFor(sl, a)
	// The edit that asks for another address often drops the annotation that retained this one.
	mark.Retain = mark.Retain || (a.Mark.Retain && !sl.group.turnsRetainOff())
	return mark
}

// canDoWithout reports that every member merely prefers to have IPv6 too, and that none has it yet.
func (g *serviceGroup) canDoWithout(family oxideapi.Family) bool {
	return family == oxideapi.IPv6 &&
		!g.anyMember(func(s *service) bool { return !s.request.IPv6Optional || hasFamily(s.published.addresses, family) })
}

// ownedInOrderOfUse returns the addresses with the group's mark: the published first, then the attached.
// If two would satisfy the request, the one that clients use is the one to keep.
func (c *cluster) ownedInOrderOfUse(g *serviceGroup) []*address.Address {
	rank := func(a *address.Address) int {
		switch {
		case g.publishes(a):
			return 0
		case a.InstanceID != "":
			return 1
		}
		return 2
	}
	owned := slices.DeleteFunc(slices.Clone(c.Addresses.OwnedBy(g.owner)), func(a *address.Address) bool { return g.families&a.Family() == 0 })
	slices.SortStableFunc(owned, func(a, b *address.Address) int { return cmp.Compare(rank(a), rank(b)) })
	return owned
}

func isAttached(a *address.Address) bool { return a.InstanceID != "" }

func (g *serviceGroup) hasAddressInUse(owned []*address.Address) bool {
	return g.anyMember((*service).hasPublishedAddress) || slices.ContainsFunc(owned, isAttached)
}

// requestUntrusted reports that acting on the group's request could cost it an address by mistake.
// A misspelt key reads as the removal of the key that was meant, which would change the address.
func (g *serviceGroup) requestUntrusted() bool {
	return g.refused || g.lead.mayBeMistyped()
}

func (g *serviceGroup) hasFinalizer() bool {
	return g.anyMember(func(s *service) bool { return servicehelpers.HasLBFinalizer(s.Service) })
}
