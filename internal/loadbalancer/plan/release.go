package plan

import (
	"slices"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
)

// Release detaches an address that no live Service needs. It is then deleted, unless it is retained or borrowed.
type Release struct {
	Address *addresses.Address
	Owner   ownership.Owner
	// DeletingServices are those that used it, and that wait for this. An orphan has none.
	DeletingServices []*corev1.Service
	// Replaced means that its owner lives, and has another address.
	Replaced bool
	// Retain means that it is only detached, to wait for its owner's return.
	Retain bool

	deleting []*service
	// holderState is the state of the instance that has it, if that is a Node.
	holderState oxide.InstanceState
}

// Job implements Action.
func (r Release) Job() JobKey { return releaseKey(r.Address) }

func releaseKey(a *addresses.Address) JobKey { return JobKey{Kind: ReleaseJob, Subject: a.ID} }

// Intent implements Action.
func (r Release) Intent() string {
	return r.Address.InstanceID + r.Address.Description + string(r.holderState)
}

// findReleases returns our addresses that no live Service needs or has in its status.
func (c *cluster) findReleases(groups []*matchedGroup) (releases []Release) {
	liveOwners, replaced := sets.New[ownership.Owner](), sets.New[*addresses.Address]()
	for _, g := range groups {
		liveOwners.Insert(g.owner)
		replaced.Insert(g.replaced...)
	}
	deletingByOwner := map[ownership.Owner][]*service{}
	for _, s := range c.deleting {
		deletingByOwner[s.owner()] = append(deletingByOwner[s.owner()], s)
	}
	for _, a := range c.addresses.All() {
		publishers := c.publishers[a]
		r := Release{Address: a, Owner: a.Mark.Owner, Replaced: replaced.Has(a), deleting: slices.Concat(publishers, deletingByOwner[a.Mark.Owner])}
		switch {
		case slices.ContainsFunc(publishers, (*service).isLive):
			continue
		case c.inheritable(a):
			// Its Service was deleted before we could take the address over from Oxide's own CCM.
			r.Owner = publishers[0].owner()
		case !a.Ours():
			continue
		case r.Replaced:
		case liveOwners.Has(r.Owner):
			continue
		case c.onForeignInstance(a) && len(r.deleting) == 0:
			// A clone of this cluster, with the same ID, may be using it.
			continue
		}
		retainAsked := a.Mark.Retain || slices.ContainsFunc(r.deleting, func(s *service) bool { return s.request.Retain })
		r.Retain = retainAsked && !r.Replaced && !a.Mark.Borrowed
		if alreadyRetained := r.Retain && a.Mark.Retain && a.InstanceID == ""; alreadyRetained {
			continue
		}
		if n := c.holderOf(a); n != nil {
			r.holderState = n.Instance.RunState
		}
		r.DeletingServices = objectsOf(r.deleting)
		releases = append(releases, r)
	}
	return releases
}

func (s *scheduler) scheduleRelease(r Release) {
	s.beingEmptied.Insert(r.Address.InstanceID)
	// A job that began while the owner lived may be about to attach this address, or to make another.
	if !r.Replaced && (s.running(moveKey(r.Owner)) || s.running(acquireKey(r.Owner))) {
		return
	}
	// A move from an earlier pass may not know that the address is replaced, and be about to publish it.
	if s.jobs[moveKey(r.Owner)].Running {
		return
	}
	s.reportError(s.want(r), r.deleting...)
}
