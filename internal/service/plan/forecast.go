package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/service/firewall"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

// Forecast is what the controller would make of one Service, once it has written the marks that are due.
type Forecast struct {
	ServiceResult
	Exposure firewall.Exposure
	// Addresses are those that it has. Inherited are those among them that Oxide's own CCM made.
	Addresses, Inherited []oxideapi.Address
	// Allocations are the addresses that would be made for it.
	Allocations []Allocate
	// Decision is for the first of its addresses that is to move, or else for the first.
	Decision placement.Decision
}

// Outlook is what the controller would make of the cluster.
type Outlook struct {
	// Services are the live ones, and Deleting those that wait for their addresses to be released.
	Services, Deleting []Forecast
	Unused             []UnusedAddress
	// Unclaimed are the addresses of Oxide's own CCM that are in no Service's status.
	Unclaimed []oxideapi.Address
}

// Preview runs the stages of Plan that need no memory and no jobs, for doctor.
func Preview(snapshot Snapshot, now time.Time) (outlook Outlook) {
	// An address is placed only once it is marked, so pretend that the marks are written.
	snapshot, inherited := withMarksWritten(snapshot, now)
	c := readCluster(snapshot, Memory{}, now)
	groups, ofRequests := c.groupServices()
	matched, promised, ofAddresses := c.matchAddresses(groups)
	_, ofPlacement := c.placeSlots(matched, Memory{})
	found := merge(ofRequests, ofAddresses, ofPlacement)
	for _, g := range matched {
		outlook.Services = append(outlook.Services, c.forecast(g, inherited, found)...)
	}
	for _, s := range c.deleting {
		f := Forecast{ServiceResult: ServiceResult{Service: s.Service, State: Deleting}}
		for _, a := range s.published.addresses {
			f.Addresses = append(f.Addresses, a.Address)
		}
		outlook.Deleting = append(outlook.Deleting, f)
	}
	_, outlook.Unused = c.findReleases(matched, promised, nil)
	for _, a := range c.Addresses.All() {
		if a.FromOxideCCM() && len(c.publishers[a]) == 0 {
			outlook.Unclaimed = append(outlook.Unclaimed, a.Address)
		}
	}
	return outlook
}

// withMarksWritten returns the Snapshot after its SetMark steps, and the IDs of the addresses that those take over from Oxide's own CCM.
func withMarksWritten(snapshot Snapshot, now time.Time) (Snapshot, sets.Set[string]) {
	c, all, inherited := readCluster(snapshot, Memory{}, now), slices.Clone(snapshot.Addresses.All()), sets.New[string]()
	groups, _ := c.groupServices()
	matched, _, _ := c.matchAddresses(groups)
	for _, g := range matched {
		for _, step := range g.steps {
			if step, ok := step.(SetMark); ok {
				if step.Address.FromOxideCCM() {
					inherited.Insert(step.Address.ID)
				}
				marked := step.Address.Address
				marked.Description = step.Mark.AddTo(marked.Description)
				all[slices.Index(c.Addresses.All(), step.Address)] = address.New(c.ClusterID, marked)
			}
		}
	}
	snapshot.Addresses = snapshot.Addresses.With(all)
	return snapshot, inherited
}

func (c *cluster) forecast(g *matchedGroup, inherited sets.Set[string], found warnings) (forecasts []Forecast) {
	var f Forecast
	for i, sl := range g.slots {
		if i == 0 || (f.Decision.Reason == "" && sl.decision.Reason != "") {
			f.Decision = sl.decision
		}
		for _, a := range sl.addresses() {
			f.Addresses = append(f.Addresses, a.Address)
			if inherited.Has(a.ID) {
				f.Inherited = append(f.Inherited, a.Address)
			}
		}
		if step, is := sl.step.(Allocate); is && !sl.optional {
			f.Allocations = append(f.Allocations, step)
		}
	}
	for _, step := range g.steps {
		if _, is := step.(FindAddress); is {
			// The Snapshot is from a fresh list, so looking again would not find it.
			found.warn(StepFailed(step.String(), ErrNoSuchAddress), g.members...)
		}
	}
	for i, exposure := range c.exposures(g) {
		f.ServiceResult, f.Exposure = c.judge(g, g.members[i], found[g.members[i].UID]), exposure
		forecasts = append(forecasts, f)
	}
	return forecasts
}
