package loadbalancer

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/firewall"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

// outcome is what the rest of the program may know of the last pass.
type outcome struct {
	began time.Time
	// doubt, unless nil, is why the pass did nothing.
	doubt error
	// busy are the owners that have an address to let go, or a job under way that might leave one.
	busy sets.Set[owner]
	// watched are the Nodes and instance IDs whose changes matter. It is nil if every one's do.
	watched sets.Set[string]
}

func (w *world) state(c *claim) serviceState {
	switch {
	case len(c.contested) > 0 && len(c.held) == 0:
		return degraded
	case !slices.ContainsFunc(slices.Concat(c.held, c.outgoing), func(a *address) bool { return w.holderOf(a) != nil }), c.decision.Node == "":
		return pending
	case c.decision.Reason != "":
		return degraded
	}
	return served
}

// holders returns the hosts that have or are about to get the claim's traffic.
func (w *world) holders(c *claim) (holders []*host) {
	addresses := slices.Concat(c.held, c.outgoing)
	if len(c.held) == 0 {
		addresses = c.members[0].shown
	}
	add := func(h *host) {
		if h != nil && h.instance != nil && !slices.Contains(holders, h) && !slices.Contains(c.decision.WithdrawFrom, h.node.Name) {
			holders = append(holders, h)
		}
	}
	for _, a := range addresses {
		if h := w.holderOf(a); h != nil {
			if _, listed := c.members[0].listed[h.node.Name]; listed || len(c.held) > 0 || a.Kind == oxideapi.ExternalSubnet {
				add(h)
			}
		}
	}
	add(w.hosts.byName[c.decision.Node])
	return holders
}

// asServed returns the Service with only the IP families for which it has, or asks for, an address.
func (s *service) asServed() *corev1.Service {
	if len(s.request.Families) >= len(s.Spec.IPFamilies) {
		return s.Service
	}
	narrowed := *s.Service
	narrowed.Spec.IPFamilies = slices.DeleteFunc(slices.Clone(s.Spec.IPFamilies), func(family corev1.IPFamily) bool {
		return !slices.Contains(s.request.Families, versions[family]) && !hasFamily(s.shown, versions[family])
	})
	return &narrowed
}

func (w *world) exposures(claims []*claim) []firewall.Exposure {
	exposures := make([]firewall.Exposure, 0, len(w.live))
	for _, c := range claims {
		var holders []firewall.Holder
		for _, h := range w.holders(c) {
			holders = append(holders, firewall.Holder{InstanceName: string(h.instance.Name), VPCID: h.instance.PrimaryNIC().VPCID})
		}
		for _, member := range c.members {
			exposures = append(exposures, firewall.Exposure{Service: member.asServed(), Holders: holders})
		}
	}
	return exposures
}

// watched keeps Nodes that come and go from causing passes while every Service is well served.
func (w *world) watched(claims []*claim) sets.Set[string] {
	watched := sets.New[string]()
	watch := func(h *host) { watched.Insert(h.node.Name, instances.ID(h.node)) }
	for _, c := range claims {
		if c.decision.NoBetterNode || c.decision.Reason != "" {
			return nil
		}
		for _, h := range w.holders(c) {
			watch(h)
		}
	}
	for _, h := range w.hosts.all {
		if h.node.Annotations[RestartAnnotation] != "" {
			watch(h)
		}
	}
	return watched
}

func (ctl *Controller) busyOwners(releases []release) sets.Set[owner] {
	busy := sets.New[owner]()
	for _, r := range releases {
		busy.Insert(r.owner)
		for _, mourner := range r.mourners {
			busy.Insert(ownerOf(mourner.Service))
		}
	}
	for key, job := range ctl.jobs.byKey {
		if _, lives := ctl.remembered[key.owner]; job.running && !lives {
			busy.Insert(key.owner)
		}
	}
	return busy
}
