package plan

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/ownership"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// scheduler turns what should be into the Actions that can start now, and collects the Result.
type scheduler struct {
	*cluster
	now              time.Time
	jobs             map[JobKey]Job
	deletedInstances sets.Set[string]
	lastMemory       Memory

	actions []Action
	// started has the keys of actions, and kept those of all the jobs that are still wanted.
	started, kept sets.Set[JobKey]
	memory        Memory
	wakeAt        time.Time
	nodeWarnings  map[*corev1.Node]reasons.Warning

	// beingEmptied has the IDs of the instances that an address is waiting to leave, and stuckOn those
	// from which Oxide refuses to detach it.
	beingEmptied, stuckOn sets.Set[string]
	stuckAddresses        int
}

func newScheduler(c *cluster, snapshot Snapshot, memory Memory, now time.Time) *scheduler {
	return &scheduler{
		cluster: c, now: now, jobs: snapshot.Jobs, deletedInstances: snapshot.DeletedInstances, lastMemory: memory,
		started: sets.New[JobKey](), kept: sets.New[JobKey](), nodeWarnings: map[*corev1.Node]reasons.Warning{},
		memory: Memory{
			moves: map[ownership.Owner]moveMemory{}, deletionSeenAt: map[types.UID]time.Time{}, fencingEndedAt: map[string]time.Time{},
		},
		beingEmptied: sets.New[string](), stuckOn: sets.New[string](),
	}
}

// want starts an Action, unless its job is running or backing off. It returns the job's last error.
func (s *scheduler) want(action Action) error {
	key := action.Job()
	s.kept.Insert(key)
	job := s.jobs[key]
	switch {
	case job.Running:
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
	return s.jobs[key].Running || s.started.Has(key)
}

func (s *scheduler) wakeBy(at time.Time) {
	if s.wakeAt.IsZero() || at.Before(s.wakeAt) {
		s.wakeAt = at
	}
}

// reportError puts a job's last error, if any, on the Services that it concerns.
func (s *scheduler) reportError(err error, services ...*service) {
	if err == nil {
		return
	}
	if stuck, ok := errors.AsType[StuckError](err); ok {
		s.stuckAddresses++
		s.stuckOn.Insert(stuck.InstanceID)
	}
	warning, ok := errors.AsType[reasons.Warning](err)
	if !ok {
		warning = reasons.SyncFailed.Warningf("A call failed: %v", err)
	}
	s.warn(warning, services...)
}

func (s *scheduler) result(groups []*placedGroup) Result {
	result := Result{
		Actions: s.actions, KeepJobs: s.kept, Memory: s.memory, WakeAt: s.wakeAt,
		NodeWarnings: s.nodeWarnings, StuckAddresses: s.stuckAddresses,
		Exposures: s.exposures(groups), watched: s.nodesToWatch(groups),
	}
	for _, g := range groups {
		state := s.stateOf(g)
		for _, member := range g.members {
			result.Services = append(result.Services, s.serviceResult(member, state, g.decision.Reason))
		}
	}
	for _, service := range s.deleting {
		result.Services = append(result.Services, s.serviceResult(service, Deleting, ""))
	}
	return result
}
