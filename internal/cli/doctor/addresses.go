package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// checkAddresses reports the addresses that no Service here uses: this cluster's, and those that another cluster may have left behind.
func (s *session) checkAddresses(context.Context) (findings []Finding) {
	for _, a := range s.outlook.Unused {
		findings = append(findings, unusedFinding(a).about(string(a.Kind)+" "+a.IP.String()))
	}
	return orElse(append(findings, s.otherClusters()...), ok("NoneUnused", "The cluster has no retained or orphaned address"))
}

func unusedFinding(a plan.UnusedAddress) Finding {
	const remedy = "If its Service is missing, restore that. Or name the address in any Service of its namespace. " +
		"To free it now, run addresses release with its IP."
	switch {
	case a.OnForeignInstance:
		return warn("OnForeignInstance", "It was made for %s, which does not use it, and an instance that is no Node has it, so it is left alone",
			a.Mark.Owner).
			withRemedy("If another cluster has this clusterID, give it its own. Otherwise restore the Service, or detach the address.")
	case a.Retained:
		return ok("Retained", "It is retained for %s", a.Mark.Owner)
	case a.ExpiresAt.IsZero():
		return warn("Orphaned", "It was made for %s, which does not use it, and it is kept", a.Mark.Owner).withRemedy(remedy)
	}
	return warn("Orphaned", "It was made for %s, which does not use it, so it would go at %s", a.Mark.Owner, timestamp(a.ExpiresAt)).
		withRemedy(remedy)
}

// otherCluster is what the project shows of another cluster's addresses.
type otherCluster struct {
	ips []string
	// alive means that one is on a running instance that is none of our Nodes.
	alive bool
	// concernsUs means that one is on a Node of ours, or was made for a Service of a name that we have too.
	concernsUs bool
}

func (s *session) otherClusters() (findings []Finding) {
	ourInstances, ourOwners := sets.New[string](), sets.New[ownership.Owner]()
	for _, node := range s.forecasts {
		ourInstances.Insert(identity.ID(node))
	}
	ourInstances.Delete("")
	for _, service := range s.cluster().served() {
		asked, _ := request.Parse(service)
		ourOwners.Insert(asked.Owner(service))
	}
	clusters := map[string]otherCluster{}
	for _, a := range s.addresses.All() {
		if mark := a.ForeignMark; mark.ClusterID != "" {
			c, holder, onOurs := clusters[mark.ClusterID], s.inv.Get(a.InstanceID), ourInstances.Has(a.InstanceID)
			c.ips = append(c.ips, a.IP.String())
			c.alive = c.alive || (holder != nil && !holder.ShutDown() && !onOurs)
			c.concernsUs = c.concernsUs || onOurs || ourOwners.Has(mark.Owner)
			clusters[mark.ClusterID] = c
		}
	}
	for _, id := range slices.Sorted(maps.Keys(clusters)) {
		c, adopt := clusters[id], "addresses adopt --from-cluster "+id
		finding := ok("Unused", "It has %s, and none is in use; if this cluster replaces it, run %s before you restore its Services",
			firstFew(c.ips), adopt)
		switch {
		case c.alive:
			finding = ok("InUse", "It shares the project, and uses %s", firstFew(c.ips))
		case c.concernsUs:
			finding = warn("LeftBehind", "It seems to be gone, and has left %s, on this cluster's Nodes or for Services of the same names",
				firstFew(c.ips)).
				withRemedy(fmt.Sprintf("To give them to the Services here, run %s. "+
					"To free them, detach any that is on a Node, and run addresses release --from-cluster %s.", adopt, id))
		}
		findings = append(findings, finding.about("cluster "+id))
	}
	return findings
}
