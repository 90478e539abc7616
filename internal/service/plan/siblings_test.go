package plan

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// newPairLoop has web's two addresses on a and b, and those spare Nodes. Every Node answers health checks.
func newPairLoop(t *testing.T, spares ...string) *loop {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	l.nodes(spares...)
	l.spread("a", "b")
	for _, m := range l.machines {
		m.checked, m.probes = true, answers("...")
	}
	return l
}

// run plans twice a second for that long, and writes the statuses. It returns the Moves that have begun, and leaves them running.
func (l *loop) run(duration time.Duration) (moves []string) {
	for end := l.now.Add(duration); l.now.Before(end); {
		l.now = l.now.Add(500 * time.Millisecond)
		l.last = Plan(l.snapshotWithJobs(), l.last.Memory, l.now)
		for key := range l.jobs {
			if !l.last.KeepJobs.Has(key) {
				delete(l.jobs, key)
			}
		}
		for _, action := range l.last.Actions {
			if move, is := action.(Move); is {
				moves, l.jobs[move.Job()] = append(moves, move.Address.IP.String()+" to "+move.Node), l.jobs[move.Job()].Start(move)
			} else if write, is := action.(WriteService); is && write.Kind == StatusJob {
				write.Service.Status.LoadBalancer.Ingress = *write.Ingress
			}
		}
	}
	return moves
}

func (l *loop) expectMoves(within time.Duration, want ...string) {
	l.t.Helper()
	if got := l.run(within); !slices.Equal(got, want) {
		l.t.Errorf("the moves are %q, want %q", got, want)
	}
}

func (l *loop) expectStatus(after time.Duration, want string) {
	l.t.Helper()
	l.run(after)
	if got := l.describeStatus(l.services[0].Status.LoadBalancer.Ingress); got != want {
		l.t.Errorf("the status is %s, want %s", got, want)
	}
}

func TestAStuckAddressLeavesTheSpareNodeToAnother(t *testing.T) {
	for name, leave := range map[string]func(*machine){
		"in a failover": func(m *machine) { m.instance.RunState = oxide.InstanceStateStopped },
		"in a drain":    (*machine).cordon,
	} {
		t.Run(name, func(t *testing.T) {
			l := newPairLoop(t, "c")
			l.node("a").instance.RunState = oxide.InstanceStateFailed
			l.expectMoves(time.Second, "203.0.113.1 to c")
			l.end(MoveJob, address.StuckError{Warning: reasons.StuckOnFailedInstance.Warningf("It has failed")})
			l.run(500 * time.Millisecond)
			leave(l.node("b"))
			l.expectMoves(5*time.Second, "203.0.113.2 to c")
		})
	}
}

func TestADarkAddressReturnsOnlyWhenItWorks(t *testing.T) {
	const withoutIt = "[203.0.113.2 a b]"
	t.Run("its Local pod has gone", func(t *testing.T) {
		l := newPairLoop(t)
		l.makeLocal(l.services[0], "b")
		l.node("a").instance.RunState = oxide.InstanceStateStopped
		l.expectStatus(darkGrace+time.Second, withoutIt)
		l.node("a").instance.RunState = oxide.InstanceStateRunning
		l.expectStatus(time.Second, withoutIt)
	})
	t.Run("a new leader has not heard from its holder", func(t *testing.T) {
		l := newPairLoop(t)
		l.node("a").hang()
		l.expectStatus(darkGrace+time.Second, withoutIt)
		l.last.Memory, l.node("a").probes = Memory{}, answers("")
		l.expectStatus(time.Second, withoutIt)
		l.node("a").probes = answers(".")
		l.expectStatus(time.Second, "[203.0.113.1 203.0.113.2 a b]")
	})
}

func TestAHolderThatDiedWithTheLastLeaderIsDarkOnceItIsNotReady(t *testing.T) {
	l := newPairLoop(t)
	l.node("a").probes = answers("___")
	l.expectStatus(time.Minute, "[203.0.113.1 203.0.113.2 a b]")
	l.node("a").notReady()
	l.expectStatus(darkGrace+time.Second, "[203.0.113.2 a b]")
}

func TestAWorkingAddressWaitsForItsSiblingsMove(t *testing.T) {
	t.Run("that is a second try", func(t *testing.T) {
		l := newPairLoop(t, "c", "d")
		l.node("a").cordon()
		l.run(3 * time.Second)
		l.end(MoveJob, errors.New("503"))
		l.node("b").cordon()
		if moves := l.run(5 * time.Second); len(moves) != 1 {
			t.Errorf("the moves are %q", moves)
		}
	})
	t.Run("that is a failover", func(t *testing.T) {
		l := newPairLoop(t, "c", "d")
		l.node("a").instance.RunState = oxide.InstanceStateStopped
		l.node("b").cordon()
		if moves := l.run(5 * time.Second); len(moves) != 1 || l.last.Services[0].Cause.Reason != reasons.Moving {
			t.Errorf("the moves are %q, and the cause is %v", moves, l.last.Services[0].Cause)
		}
	})
	t.Run("but one that gets no traffic does not", func(t *testing.T) {
		l := newPairLoop(t, "c", "d")
		l.makeLocal(l.services[0], "c", "d")
		if moves := l.run(5 * time.Second); len(moves) != 2 {
			t.Errorf("the moves are %q", moves)
		}
	})
}

func TestAnAddressThatIsLeavingALostSledIsSaidToBeMoving(t *testing.T) {
	l := newPairLoop(t, "c")
	l.node("a").hang()
	l.expectStatus(darkGrace+2*time.Second, "[203.0.113.2 a c b]")
	if cause := l.last.Services[0].Cause; cause.Reason != reasons.Moving {
		t.Errorf("the cause is %v", cause)
	}
}

func TestAnAddressLeavesItsSiblingsSledOnlyForAKnownOne(t *testing.T) {
	l := newPairLoop(t, "c")
	l.node("a").node.Labels[identity.SledLabel], l.node("b").node.Labels[identity.SledLabel] = "1", "1"
	l.expectMoves(5 * time.Second)
	l.node("c").node.Labels[identity.SledLabel] = "2"
	l.expectMoves(5*time.Second, "203.0.113.2 to c")
}

func TestANewLeaderFinishesTheMoveOfTheRightSibling(t *testing.T) {
	l := newPairLoop(t, "c")
	l.node("b").cordon()
	l.expectMoves(5*time.Second, "203.0.113.2 to c")
	l.addresses[1].InstanceID, l.last.Memory, l.jobs = "", Memory{}, map[JobKey]Job{}
	l.expectMoves(5*time.Second, "203.0.113.2 to c")
}

func TestADarkAddressThatOnlyItsStatusAllowsStaysThere(t *testing.T) {
	l := newPairLoop(t)
	keepShopOffThePublicPool(l.scene)
	l.addresses[1].PoolID = "private-id"
	l.node("a").hang()
	l.expectStatus(time.Minute, "[203.0.113.1 203.0.113.2 a b]")
}
