package nodeinit

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// hookState is one Node's exchange with the hook. Calls run beside the workers, so
// one that hangs delays no other Node.
type hookState struct {
	mu       sync.Mutex
	inFlight bool
	answer   *answer
	nextAt   time.Time
}

// hookVerdict states the hook's latest answer.
func (v *nodeSync) hookVerdict() verdict {
	if v.hookState == nil {
		v.hookState = &hookState{}
	}
	v.hookState.mu.Lock()
	defer v.hookState.mu.Unlock()
	switch answer := v.hookState.answer; {
	case answer == nil:
		if last := lastCondition(v.node); last.Reason == reasonHook {
			return verdict{reasonHook, last.Message}
		}
		return verdict{reasonHook, "Waiting for the init hook"}
	case answer.err != nil:
		return verdict{reasonHook, v.warn(reasons.InitHookFailed.Warningf("The init hook failed, which holds the Node: %v", answer.err))}
	case !answer.ready:
		return verdict{reasonHook, "The init hook says: " + cmp.Or(answer.message, "not ready")}
	}
	return opened
}

// askHook starts a call if one is due, and has the Node looked at again when it ends.
func (v *nodeSync) askHook(ctx context.Context, instance *inventory.Instance) {
	p, node := v.hookState, v.node
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inFlight || p.answer != nil && p.answer.ready {
		return
	}
	if early := time.Until(p.nextAt); early > 0 {
		v.again(early)
		return
	}
	p.inFlight = true
	go func() {
		answer := v.hook.ask(ctx, node, &instance.Instance)
		p.mu.Lock()
		p.inFlight, p.answer = false, &answer
		p.nextAt = time.Now().Add(cmp.Or(answer.retryAfter, v.hook.cfg.RetryInterval))
		p.mu.Unlock()
		v.queue.Add(node.Name)
	}()
}
