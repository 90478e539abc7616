package plan

import (
	"cmp"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"

	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// RestartAnnotation holds the ID of a fenced instance that must be started again.
// Every later release must read it.
const RestartAnnotation = "oxide.computer/restart-after-fence"

// Fence stops a failed instance, which is the only way to make Oxide free its addresses.
type Fence struct{ Node *Node }

// Restart starts a fenced instance again, and then removes its RestartAnnotation.
type Restart struct{ Node *Node }

// CancelRestart removes the RestartAnnotation of an instance that we never managed to stop, and no
// longer need to. Left there, it would have us start the instance after an operator has stopped it.
type CancelRestart struct{ Node *Node }

// stopSettleTime is how long after our last try a stop whose reply was lost may still take effect.
const stopSettleTime = 15 * time.Second

// Job implements Action.
func (f Fence) Job() JobKey { return JobKey{Kind: FenceJob, Subject: f.Node.Name} }

// Intent implements Action.
func (f Fence) Intent() string { return string(f.Node.Instance.RunState) }

// Job implements Action. It is the Fence's, so that the two never overlap.
func (r Restart) Job() JobKey { return Fence(r).Job() }

// Intent implements Action.
func (r Restart) Intent() string { return Fence(r).Intent() }

// Job implements Action.
func (c CancelRestart) Job() JobKey { return Fence(c).Job() }

// Intent implements Action.
func (CancelRestart) Intent() string { return "cancel" }

// scheduleFencing must come after the moves and releases, which find out what is stuck.
func (s *scheduler) scheduleFencing(n *Node) {
	if n.Instance == nil {
		return
	}
	mayFence := s.settings.FenceFailedHolder && !n.Disowned
	var action Action
	switch state := n.Instance.RunState; {
	case state == oxide.InstanceStateFailed && mayFence && s.stuckOn.Has(n.Instance.Id):
		action = Fence{n}
	case n.Annotations[RestartAnnotation] == "":
		return
	case state == oxide.InstanceStateFailed:
		if !s.stopHasSettled(n) {
			return
		}
		action = CancelRestart{n}
	case state == oxide.InstanceStateStopping:
		return
	case state == oxide.InstanceStateStopped && s.beingEmptied.Has(n.Instance.Id):
		// Oxide would refuse the detach while the instance starts.
		return
	default:
		action = Restart{n}
	}
	if err := s.want(action); err != nil {
		s.nodeWarnings[n.Node] = reasons.FenceFailed.Warningf("The instance could not be stopped or started: %v", err)
	}
}

// stopHasSettled reports that no stop of ours can still be on its way to the Node's instance.
func (s *scheduler) stopHasSettled(n *Node) bool {
	if job := s.jobs[Fence{n}.Job()]; job.Running && job.Intent != (CancelRestart{}).Intent() {
		return false
	}
	since := cmp.Or(s.lastMemory.fencingEndedAt[n.Name], s.now)
	s.memory.fencingEndedAt[n.Name] = since
	if due := since.Add(stopSettleTime); s.now.Before(due) {
		s.wakeBy(due)
		return false
	}
	return true
}
