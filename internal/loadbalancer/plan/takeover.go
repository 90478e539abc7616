package plan

import (
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// A Service's status may have an address that lacks its group's mark. If Oxide's own CCM made it, or
// it was the Service's before an edit of shared-ip, the group takes it over by marking it. If that
// cannot be proved, the address is contested: we neither touch it nor give the Service another.

// findTakeovers returns the marks to write on addresses that the group's Services already use, and those that are contested.
func (m matcher) findTakeovers(g *serviceGroup, owned []*addresses.Address) (marks []Step, contested []*addresses.Address) {
	has := slices.Clone(owned)
	for _, member := range g.members {
		for _, a := range member.published.addresses {
			if hasFamily(has, a.Family()) || m.promised.Has(a) {
				continue
			}
			mark := m.markFor(g, a.Mark, false)
			switch {
			case m.inheritable(a):
				if member.request.FromSpec && member.request.IPs[0] != a.IP {
					mark.IgnoredIP = member.request.IPs[0]
				}
			case member.mayHaveOwned(a) && m.groups.byOwner[a.Mark.Owner] == nil:
				// Sharers that have all changed to a key that refuses them are each in a group of one.
				// They still use the address together, so none of them takes it for itself.
				if m.requestUntrusted(g) && m.publishedOutside(g, a) {
					continue
				}
			default:
				if warning, is := m.whyContested(g, a, mark); is {
					m.warn(warning, member)
					contested = append(contested, a)
				}
				continue
			}
			m.promised.Insert(a)
			has, marks = append(has, a), append(marks, SetMark{a, mark})
		}
	}
	return marks, contested
}

// inheritable reports that an address of Oxide's own CCM is provably one Service's. That CCM's mark
// names no cluster, and its names collide, so the proof is one status and no foreign holder.
func (c *cluster) inheritable(a *addresses.Address) bool {
	return a.FromOxideCCM() && len(c.publishers[a]) == 1 && !c.onForeignInstance(a)
}

// publishedOutside reports that a live Service outside the group has the address in its status.
func (c *cluster) publishedOutside(g *serviceGroup, a *addresses.Address) bool {
	return slices.ContainsFunc(c.publishers[a], func(s *service) bool { return s.isLive() && !slices.Contains(g.members, s) })
}

// whyContested reports whether an address in the group's status, which it cannot take over, may still be its own.
func (c *cluster) whyContested(g *serviceGroup, a *addresses.Address, mark ownership.AddressMark) (reasons.Warning, bool) {
	named := slices.Contains(g.lead.request.Names, a.Name) || slices.Contains(g.lead.request.Names, a.ID)
	switch {
	case a.FromOxideCCM() && c.onForeignInstance(a):
		return reasons.InheritedOnForeignInstance.Warningf("Floating IP %s (%s) is on an instance that is no Node of this cluster, so it is left alone", a.Name, a.IP), true
	case a.FromOxideCCM():
		return reasons.InheritedBySeveral.Warningf("Floating IP %s (%s) is in the status of several Services, so it is left alone", a.Name, a.IP), true
	case !a.Ours() && c.holderOf(a) != nil && !named:
		return reasons.MarkMissing.Warningf("Address %s (%s) is left alone, since it lacks this cluster's mark, %s", a.Name, a.IP, mark), true
	}
	return reasons.Warning{}, false
}
