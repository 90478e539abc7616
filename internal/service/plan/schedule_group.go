package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// longRest spaces the tries for an address that had to be given back, and for one that a group can do without and Oxide lacks.
const longRest = 5 * time.Minute

// namedIPsComeFirst reports that some slot is about to allocate a particular IP, which an allocation of
// any IP could take from it. A slot whose try has failed holds up nobody.
func (s *scheduler) namedIPsComeFirst(groups []*matchedGroup) bool {
	return slices.ContainsFunc(groups, func(g *matchedGroup) bool {
		return g.anySlot(func(sl *slot) bool { return sl.awaitsNamedIP && s.Jobs[sl.job(AcquireJob)].Err == nil }) &&
			s.Jobs[addFinalizer(g.members[0].Service).Job()].Err == nil
	})
}

// acquisition is how a group's steps stand.
type acquisition struct {
	// firstTry means that some step has not failed yet, and mayRegain that one may bring back an address that only the statuses record.
	firstTry, mayRegain bool
}

func (s *scheduler) scheduleSteps(g *matchedGroup, namedIPsFirst bool) (state acquisition) {
	schedule := func(step Step, optional, mustWait bool) {
		acquire := Acquire{Owner: g.owner, Services: objectsOf(g.members), Step: step}
		job := s.Jobs[acquire.Job()]
		refusal, _ := errors.AsType[reasons.Warning](job.Err)
		noneLeft := refusal.Reason == reasons.PoolMissing || refusal.Reason == reasons.PoolEmpty
		givenBack := errors.Is(job.Err, ErrGivenBack) && job.Intent == acquire.Intent()
		s.kept.Insert(acquire.Job())
		if resting := (givenBack || (optional && noneLeft)) && s.now.Before(job.RetryAt.Add(longRest)); !resting && !mustWait {
			job.Err = s.want(acquire)
		}
		if !optional {
			s.reportError(job.Err, g.members...)
		}
		state.firstTry, state.mayRegain = state.firstTry || job.Err == nil, state.mayRegain || g.mayRegainAddress(step, job.Err)
	}
	for _, step := range g.steps {
		schedule(step, false, false)
	}
	for _, sl := range g.slots {
		// A failure outlasts the wait for a Node. Otherwise two slots would take turns at one Node, with no back-off.
		if sl.current == nil {
			s.kept.Insert(sl.job(AcquireJob))
		} else if sl.decision.NoBetterNode {
			s.kept.Insert(sl.job(MoveJob))
		}
		if _, allocates := sl.step.(Allocate); sl.step != nil {
			schedule(sl.step, sl.optional, allocates && namedIPsFirst && !sl.awaitsNamedIP)
		}
	}
	return state
}

// scheduleGroup starts the steps and the moves that the group needs next, and works out its members' statuses.
func (s *scheduler) scheduleGroup(g *matchedGroup, groups grouping, namedIPsFirst bool) {
	for _, sl := range g.slots {
		s.wakeBy(sl.decision.RetryAt)
		s.trackDarkness(sl)
		if move, unfinished := s.lastMemory.moveOf(sl); unfinished {
			s.memory.moves[sl.job(MoveJob)] = move
		}
	}
	steps := s.scheduleSteps(g, namedIPsFirst)
	withdraws := g.anyMember(func(member *service) bool { _, changes := s.statuses[member]; return changes })
	switch {
	case g.mode == modeHeld:
		s.departures.Incomplete = true
		return
	case g.mode == modeTakeOver, withdraws, g.anySlot(func(sl *slot) bool { return sl.decision.WaitForWithdrawal }):
		return
	case (s.HostPortsUnread || !g.hasFinalizer()) && !g.hasAddressInUse(g.current()):
		// A first address waits for the pods' host ports, or it might have to move at once, and for the finalizer, or it might become an orphan.
		return
	case len(g.members) == 1 && s.awaitsEndpoints(g.lead):
		s.wakeBy(s.now.Add(time.Second))
		return
	}

	for _, sl := range g.slots {
		s.trackMove(sl)
	}
	unwritten := 0
	for _, member := range g.members {
		if entries := s.statusOf(g, member, steps, groups); !kube.HasIngress(member.Service, entries) {
			s.statuses[member] = entries
			unwritten++
		}
	}
	for _, sl := range g.slots {
		s.scheduleMove(sl, unwritten)
	}
}
