package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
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
	// modeTakeOver only marks the addresses in the group's status. Until they are marked, that
	// status is the only proof of its right to them, and so must not be rewritten.
	modeTakeOver
)

// matchedGroup is a serviceGroup with its addresses.
type matchedGroup struct {
	*serviceGroup
	mode mode
	// current are the addresses that it should use now, at most one of each family.
	current []*addresses.Address
	// replaced are its other addresses. Each is released once no status has it.
	replaced []*addresses.Address
	// contested are the addresses in its statuses that may be its own, but that we must not touch.
	contested []*addresses.Address
	// steps get it the addresses and marks that it lacks.
	steps []Step
}

func (g *matchedGroup) allAddresses() []*addresses.Address {
	return slices.Concat(g.current, g.replaced)
}

// attached reports that one of the current addresses is attached to some instance.
func (g *matchedGroup) attached() bool {
	return slices.ContainsFunc(g.current, func(a *addresses.Address) bool { return a.InstanceID != "" })
}

// matcher shares the project's addresses out among the groups.
type matcher struct {
	*cluster
	groups grouping
	// promised are the addresses that an earlier group is about to mark as its own.
	promised sets.Set[*addresses.Address]
}

// matchAddresses finds each group's addresses, and the steps that get it those it lacks.
func (c *cluster) matchAddresses(groups grouping) []*matchedGroup {
	m := matcher{cluster: c, groups: groups, promised: sets.New[*addresses.Address]()}
	matched := make([]*matchedGroup, len(groups.all))
	for i, g := range groups.all {
		matched[i] = m.match(g)
	}
	return matched
}

func (m matcher) match(group *serviceGroup) *matchedGroup {
	owned := m.ownedInOrderOfUse(group)
	takeovers, contested := m.findTakeovers(group, owned)
	g := &matchedGroup{serviceGroup: group, contested: contested, steps: slices.Concat(group.lookups, takeovers)}
	switch {
	case len(takeovers) > 0:
		g.mode = modeTakeOver
	case m.requestUntrusted(group):
		g.mode = modeKeep
	case len(contested) > 0 || !group.hasFinalizer():
		g.mode = modeNoNewAddress
	}

	var desired []desiredAddress
	if g.mode == modeNormal || g.mode == modeNoNewAddress {
		var err error
		if desired, g.steps, err = m.desiredAddresses(g.lead.request.Source); err != nil {
			m.warn(invalidRequest(err), g.members...)
		}
	}
	use := func(a *addresses.Address, named bool) {
		g.current = append(g.current, a)
		if mark := m.markFor(group, a.Mark, named); mark != a.Mark {
			g.steps = append(g.steps, SetMark{a, mark})
		}
	}
	for _, d := range desired {
		if i := slices.IndexFunc(owned, d.satisfiedBy); i >= 0 {
			use(owned[i], d.named != nil)
		} else if g.mode == modeNormal {
			g.steps = append(g.steps, m.acquire(group, d)...)
		}
	}

	// Until the group has all that it asks for, it goes on using what it had for the other families.
	complete := len(desired) > 0 && len(g.current) == len(desired)
	for _, a := range owned {
		switch {
		case slices.Contains(g.current, a):
		case !complete && !hasFamily(g.current, a.Family()):
			use(a, false)
		case len(desired) > 0:
			g.replaced = append(g.replaced, a)
		}
	}
	g.sortByFamily(g.current)
	return g
}

// ownedInOrderOfUse returns the addresses with the group's mark: the published first, then the attached.
// If two would satisfy the request, the one that clients use is the one to keep.
func (c *cluster) ownedInOrderOfUse(g *serviceGroup) []*addresses.Address {
	rank := func(a *addresses.Address) int {
		switch {
		case g.publishes(a):
			return 0
		case a.InstanceID != "":
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(c.addresses.OwnedBy(g.owner)), func(a, b *addresses.Address) int { return cmp.Compare(rank(a), rank(b)) })
}

// requestUntrusted reports that acting on the group's request could cost it an address by mistake.
func (c *cluster) requestUntrusted(g *serviceGroup) bool {
	// A misspelt key reads as the removal of the key that was meant, which would change the address.
	hasAddress := len(c.addresses.OwnedBy(g.owner))+len(g.lead.published.addresses) > 0
	return g.refused || g.lead.invalid != nil || (len(g.lead.request.Unknown) > 0 && hasAddress)
}

func (g *serviceGroup) hasFinalizer() bool {
	return slices.ContainsFunc(g.members, func(s *service) bool { return servicehelpers.HasLBFinalizer(s.Service) })
}

// markFor returns the mark that one of the group's addresses should have, given the one that it has, if any.
// named says that the request names the address. The mark records these things because it outlives the Services.
func (c *cluster) markFor(g *serviceGroup, old ownership.AddressMark, named bool) ownership.AddressMark {
	mark := ownership.AddressMark{ClusterID: c.id, Owner: g.owner, Borrowed: old.Borrowed, IgnoredIP: old.IgnoredIP}
	if named {
		mark.Borrowed = true
		return mark
	}
	askedFor := slices.ContainsFunc(g.members, func(s *service) bool { return s.request.Retain })
	turnedOff := slices.ContainsFunc(g.members, func(s *service) bool { return s.request.Discard })
	// When sharers are deleted one by one, the one that asked to retain the address may go first.
	stillShared := g.owner.Shared && old.Owner == g.owner && !turnedOff
	mark.Retain = (askedFor && !mark.Borrowed) || (old.Retain && (stillShared || c.requestUntrusted(g)))
	return mark
}
