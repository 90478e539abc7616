package addresses

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// Adopt proposes to give a cluster the addresses of the one that it replaces. Each goes to the Service of the same
// namespace and name, whenever that comes. The old cluster's rules and routes are deleted, since the new one writes its own.
func Adopt(project Project, cluster Cluster, oldID string) (p Proposal) {
	ourInstances := sets.New[string]()
	for i := range cluster.Nodes {
		ourInstances.Insert(identity.ID(&cluster.Nodes[i]))
	}
	addresses := project.addressesOf(oldID)
	switch sign := project.signOfLife(oldID, ourInstances); {
	case oldID == cluster.ID:
		p.problemf("%s is this cluster's own ID, so its addresses need no adopting", oldID)
	case sign != "":
		p.problemf("cluster %s may still be alive: %s, and is no Node of this cluster. Stop or delete its instances first", oldID, sign)
	case len(addresses) == 0:
		p.notef("no address has the mark of cluster %s; addresses list shows the IDs that there are", oldID)
	}
	if len(p.problems) > 0 {
		return p
	}
	for _, a := range addresses {
		mark := a.ForeignMark
		// The new cluster counts an orphan's grace afresh.
		mark.ClusterID, mark.OrphanedAt = cluster.ID, time.Time{}
		p.remark(project, a, mark, "cluster "+cluster.ID)
	}
	for i := range cluster.Services {
		if ips := formerIPs(&cluster.Services[i], addresses); ips != "" {
			p.notef("Service %s has another address by now, and keeps that. "+
				"To go back, annotate it %s=%s in place of any annotation that names a pool or a version",
				ownership.ServiceOwner(&cluster.Services[i]), request.AnnotationAddress, ips)
		}
	}
	p.clearNetworks(project, oldID)
	return p
}

// remark proposes to give an address another mark, provided that nothing has touched the address by then.
func (p *Proposal) remark(project Project, a *address.Address, mark ownership.AddressMark, recipient string) {
	if !mark.Fits(a.Description) {
		p.problemf("the description of %s leaves no room for the new mark; shorten it", describe(a))
		return
	}
	p.change(func(ctx context.Context) error {
		now, err := project.mover.Reread(ctx, a)
		switch {
		case err != nil:
			return err
		case now.InstanceID != a.InstanceID:
			return address.ErrOutdated
		}
		return project.mover.Describe(ctx, now, mark.AddTo(a.Description))
	}, "give %s to %s", describe(a), recipient)
}

// formerIPs lists the addresses that were made for the Service, as floating-ip takes them, if it has published only others.
func formerIPs(service *corev1.Service, addresses []*address.Address) string {
	asked, _ := request.Parse(service)
	published := publishedIPs(service)
	former := slices.DeleteFunc(slices.Clone(addresses), func(a *address.Address) bool { return a.ForeignMark.Owner != asked.Owner(service) })
	if len(published) == 0 || slices.ContainsFunc(former, func(a *address.Address) bool { return slices.Contains(published, a.IP) }) {
		return ""
	}
	// One that is idle beside others had been given up.
	isIdle := func(a *address.Address) bool { return a.ForeignMark.Idle() }
	if inUse := slices.DeleteFunc(slices.Clone(former), isIdle); len(inUse) > 0 {
		former = inUse
	}
	slices.SortStableFunc(former, func(a, b *address.Address) int { return a.ForeignMark.Index - b.ForeignMark.Index })
	ips := make([]string, len(former))
	for i, a := range former {
		ips[i] = a.IP.String()
	}
	return strings.Join(ips, ",")
}
