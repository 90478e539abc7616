package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// clusterAPIPrefix begins the name of the floating IP in front of a Cluster API control plane.
const clusterAPIPrefix = "capi-fip-"

// acquire returns the step that gets the group an address that it lacks, or warns and returns none.
func (m matcher) acquire(g *serviceGroup, d desiredAddress) []Step {
	mark := m.markFor(g, ownership.AddressMark{}, d.named != nil)
	if d.named != nil {
		if why := m.whyNotBorrow(g, d.named, mark); why != "" {
			m.warn(reasons.AddressNotBorrowable.Warningf("Floating IP %s cannot be used, so any present address is kept: %s", d.named.Name, why), g.members...)
			return nil
		}
		m.promised.Insert(d.named)
		return []Step{SetMark{d.named, mark}}
	}
	if existing := m.addresses.ByIP(d.ip); existing != nil {
		m.warn(reasons.AddressTaken.Warningf("%s is taken by %s %s, so any present address is kept", d.ip, existing.Kind, existing.Name), g.members...)
		return nil
	}
	step := Allocate{Kind: d.kind, Allocation: oxideapi.Allocation{Description: mark.String(), IP: d.ip, Pool: d.pool, Version: d.family}}
	step.Name = ownership.AddressName(m.id, g.owner, step.Allocation, func(name string) bool { return m.addresses.Named(d.kind, name) != nil })
	if !d.ip.IsValid() && d.pool == "" {
		step.LostIP = g.members[0].published.lostIPs[d.family]
	}
	return []Step{step}
}

// whyNotBorrow says why the group may not put its mark on an existing floating IP, or returns "".
func (m matcher) whyNotBorrow(g *serviceGroup, a *addresses.Address, mark ownership.AddressMark) string {
	adoptable := slices.ContainsFunc(m.settings.Adoptable, func(pattern string) bool {
		matched, _ := path.Match(pattern, a.Name)
		return matched
	})
	// One that has only lost its mark is attached already, and may stay so.
	inUseByGroup := g.publishes(a) && !m.onForeignInstance(a)
	switch {
	case strings.HasPrefix(a.Name, clusterAPIPrefix):
		return "it is Cluster API's"
	case a.Ours():
		return fmt.Sprintf("it belongs to %s", a.Mark.Owner)
	case ownership.OwnedByACCM(a.Description):
		return "its description shows that a cloud controller manager owns it"
	case !adoptable:
		return "it does not match loadBalancer.adoptable in the cloud config"
	case a.InstanceID != "" && !inUseByGroup:
		return "it is attached to an instance"
	case len(mark.AddTo(a.Description)) > ownership.MaxDescriptionLength:
		return "its description leaves no room for the ownership mark; shorten it"
	case m.promised.Has(a):
		return "an older Service asks for it too"
	}
	return ""
}

// mayRegainAddress reports that the group's steps, whose last try ended with lastErr, may yet bring
// back an address that only its status records. The status must not be rewritten until that is settled.
func (g *matchedGroup) mayRegainAddress(lastErr error) bool {
	return slices.ContainsFunc(g.steps, func(step Step) bool {
		switch step := step.(type) {
		case Allocate:
			return step.LostIP.IsValid() && (lastErr == nil || errors.Is(lastErr, ErrLostIPMayBeFree))
		case SetMark:
			return g.publishes(step.Address) && !step.Address.Ours()
		}
		return false
	})
}
