package nodeinit

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/nodeinit/hook"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// hookState is one Node's exchange with the hook. Calls run beside the workers, so
// one that hangs delays no other Node.
type hookState struct {
	mu       sync.Mutex
	inFlight bool
	answer   *hook.Answer
	nextAt   time.Time
}

// hookVerdict states the hook's latest answer.
func (s *nodeSync) hookVerdict() verdict {
	if s.hookState == nil {
		s.hookState = &hookState{}
	}
	s.hookState.mu.Lock()
	defer s.hookState.mu.Unlock()
	switch answer := s.hookState.answer; {
	case answer == nil:
		if last := lastCondition(s.node); last.Reason == reasonHook {
			return verdict{reasonHook, last.Message}
		}
		return verdict{reasonHook, "Waiting for the init hook"}
	case answer.Err != nil:
		return verdict{reasonHook, s.warn(reasons.InitHookFailed.Warningf("The init hook failed, which holds the Node: %v", answer.Err))}
	case !answer.Ready:
		return verdict{reasonHook, "The init hook says: " + cmp.Or(answer.Message, "not ready")}
	}
	return opened
}

// askHook starts a call if one is due, and has the Node looked at again when it ends.
func (s *nodeSync) askHook(ctx context.Context, instance *inventory.Instance) {
	calls, node := s.hookState, s.node
	calls.mu.Lock()
	defer calls.mu.Unlock()
	if calls.inFlight || calls.answer != nil && calls.answer.Ready {
		return
	}
	if early := time.Until(calls.nextAt); early > 0 {
		s.again(early)
		return
	}
	calls.inFlight = true
	go func() {
		answer := s.hook.Ask(ctx, node, &instance.Instance)
		calls.mu.Lock()
		calls.inFlight, calls.answer = false, &answer
		calls.nextAt = time.Now().Add(cmp.Or(answer.RetryAfter, s.cfg.NodeInit.Hook.RetryInterval))
		calls.mu.Unlock()
		s.queue.Add(node.Name)
	}()
}
