package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// Forecast is what the controller would make of one Service, once it has written the marks that are due.
type Forecast struct {
	// Service has only the IP families that it has or asks for an address of.
	Service *corev1.Service
	// Addresses are those that it has. Inherited are those among them that Oxide's own CCM made.
	Addresses, Inherited []oxideapi.Address
	// Allocations are the addresses that would be made for it.
	Allocations []oxideapi.Allocation
	// Holders have or would get its traffic, with their NICs.
	Holders  []*inventory.Instance
	Decision placement.Decision
	Warnings []reasons.Warning
}

// Preview runs the stages of Plan that need no memory and no jobs, for doctor. It also returns the
// addresses of Oxide's own CCM that are in no Service's status.
func Preview(snapshot Snapshot) (forecasts []Forecast, unused []oxideapi.Address) {
	// An address is placed only once it is marked, so pretend that the marks are written.
	snapshot, inherited := withMarksWritten(snapshot)
	c := readCluster(snapshot)
	noMoves := func(ownership.Owner) (from, to string) { return "", "" }
	for _, g := range c.placeGroups(c.matchAddresses(c.groupServices()), noMoves) {
		forecasts = append(forecasts, c.forecast(g, inherited)...)
	}
	for _, a := range c.addresses.All() {
		if a.FromOxideCCM() && len(c.publishers[a]) == 0 {
			unused = append(unused, a.Address)
		}
	}
	return forecasts, unused
}

// withMarksWritten returns the Snapshot after its SetMark steps, and the IDs of the addresses that those take over from Oxide's own CCM.
func withMarksWritten(snapshot Snapshot) (Snapshot, sets.Set[string]) {
	c, all, inherited := readCluster(snapshot), slices.Clone(snapshot.Addresses.All()), sets.New[string]()
	for _, g := range c.matchAddresses(c.groupServices()) {
		for _, step := range g.steps {
			if step, ok := step.(SetMark); ok {
				if step.Address.FromOxideCCM() {
					inherited.Insert(step.Address.ID)
				}
				marked := step.Address.Address
				marked.Description = step.Mark.AddTo(marked.Description)
				all[slices.Index(c.addresses.All(), step.Address)] = addresses.New(c.id, marked)
			}
		}
	}
	snapshot.Addresses = snapshot.Addresses.With(all)
	return snapshot, inherited
}

func (c *cluster) forecast(g *placedGroup, inherited sets.Set[string]) (forecasts []Forecast) {
	f := Forecast{Decision: g.decision}
	for _, a := range g.allAddresses() {
		f.Addresses = append(f.Addresses, a.Address)
		if inherited.Has(a.ID) {
			f.Inherited = append(f.Inherited, a.Address)
		}
	}
	for _, n := range c.holders(g) {
		f.Holders = append(f.Holders, n.Instance)
	}
	for _, step := range g.steps {
		switch step := step.(type) {
		case Allocate:
			f.Allocations = append(f.Allocations, step.Allocation)
		case FindAddress:
			// The Snapshot is from a fresh list, so looking again would not find it.
			c.warn(StepFailed(step.String(), ErrNoSuchAddress), g.members...)
		}
	}
	for _, member := range g.members {
		f.Service, f.Warnings = member.withServedFamilies(), c.warnings[member]
		forecasts = append(forecasts, f)
	}
	return forecasts
}
