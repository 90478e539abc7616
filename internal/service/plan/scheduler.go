package plan

import (
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/node/health"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// scheduler turns what should be into the Actions that can start now, and collects the Result.
type scheduler struct {
	*cluster
	lastMemory Memory

	// warnings start as the earlier stages', and gain the errors of the jobs.
	warnings
	actions []Action
	// started has the keys of actions, and kept those of all the jobs that are still wanted.
	started, kept sets.Set[JobKey]
	// busyOwners have a job from an earlier pass that may yet make or attach an address.
	busyOwners sets.Set[ownership.Owner]
	// statuses are the new entries of the Services whose status must change.
	statuses   map[*service]Ingress
	memory     Memory
	wakeAt     time.Time
	departures address.Departures
}

func newScheduler(c *cluster, memory Memory) *scheduler {
	s := &scheduler{
		cluster: c, lastMemory: memory, started: sets.New[JobKey](), kept: sets.New[JobKey](),
		busyOwners: sets.New[ownership.Owner](), statuses: map[*service]Ingress{},
		departures: address.Departures{Incomplete: c.Unconfirmed != nil},
		memory: Memory{
			moves: map[JobKey]moveMemory{}, darkSince: map[string]time.Time{}, deletionSeenAt: map[types.UID]time.Time{},
			drainedAt: c.nodes.drainTimes(c.now), conditionStaleSince: map[types.UID]time.Time{}, escapes: maps.Clone(c.escapes),
		},
	}
	for key, job := range c.Jobs {
		if job.Running && (key.Kind == AcquireJob || key.Kind == MoveJob) {
			s.busyOwners.Insert(key.Owner)
		}
	}
	return s
}

// want starts an Action, unless its job is running or backing off. It returns the job's last error.
func (s *scheduler) want(action Action) error {
	key := action.Job()
	s.kept.Insert(key)
	job := s.Jobs[key]
	switch {
	case s.running(key):
		return job.Err
	case job.Intent != action.Intent():
		// The last error and the back-off were about something else.
		job = Job{}
	case s.now.Before(job.RetryAt):
		s.wakeBy(job.RetryAt)
		return job.Err
	}
	s.started.Insert(key)
	s.actions = append(s.actions, action)
	return job.Err
}

// running reports that the job is running, or that this pass starts it.
func (s *scheduler) running(key JobKey) bool {
	return s.Jobs[key].Running || s.started.Has(key)
}

// wakeBy asks for a pass no later than that, unless it is the zero time.
func (s *scheduler) wakeBy(at time.Time) {
	if !at.IsZero() && (s.wakeAt.IsZero() || at.Before(s.wakeAt)) {
		s.wakeAt = at
	}
}

// reportError puts a job's last error, if any, on the Services that it concerns.
func (s *scheduler) reportError(err error, services ...*service) {
	if err == nil {
		return
	}
	s.departures.Note(err)
	warning, ok := errors.AsType[reasons.Warning](err)
	if !ok {
		warning = syncFailure(err).Warningf("A call failed: %v", err)
	}
	s.warn(warning, services...)
}

// hungCall returns the error for a call in flight on the address that has hung, or else the job's last error.
func (s *scheduler) hungCall(a *address.Address, lastErr error) error {
	if err := s.Calls.Hung(a, s.now); err != nil {
		return err
	}
	if call, inFlight := s.Calls.InFlight[a.ID]; inFlight {
		s.wakeBy(call.Since.Add(address.HungAfter))
	}
	return lastErr
}

// result judges each Service, and collects all that has been scheduled.
func (s *scheduler) result(groups []*matchedGroup, unused []UnusedAddress) Result {
	result := Result{Unused: unused, Needs: health.Needs{Holders: sets.New[string]()}}
	for _, g := range groups {
		result.Exposures = append(result.Exposures, s.exposures(g)...)
		result.Leaving = result.Leaving || g.anySlot(func(sl *slot) bool { return sl.current != nil && sl.decision.Reason != "" })
		for _, n := range s.holders(g) {
			result.Holders.Insert(n.Name, n.Instance.Id)
		}
		for _, member := range g.members {
			s.scheduleStatus(g, member)
			result.Services = append(result.Services, s.judge(g, member, s.warnings[member.UID]))
		}
	}
	for _, a := range unused {
		s.wakeBy(a.ExpiresAt)
	}
	for _, listing := range s.Addresses.Listings {
		if listing.Expires.After(s.now) {
			s.wakeBy(listing.Expires)
		}
	}
	for _, service := range result.Services {
		s.scheduleCondition(service)
	}
	for _, service := range s.deleting {
		result.Services = append(result.Services, ServiceResult{Service: service.Service, State: Deleting, Warnings: s.warnings[service.UID]})
	}
	for key, job := range s.Jobs {
		if job.Running {
			s.kept.Insert(key)
		}
	}
	result.Actions, result.KeepJobs, result.Memory, result.WakeAt = s.actions, s.kept, s.memory, s.wakeAt
	result.Departures, result.Urgent, result.NodeWarnings = s.departures, s.urgent(), s.nodeWarnings(result.Needs)
	return result
}

// urgent reports that some working address depends on the next pass. A first address does not count.
func (s *scheduler) urgent() bool {
	for _, move := range s.memory.moves {
		if move.cause.Reason != "" {
			return true
		}
	}
	for service := range s.statuses {
		if service.hasPublishedAddress() {
			return true
		}
	}
	return false
}
