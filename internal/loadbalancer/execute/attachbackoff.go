package execute

import (
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	firstAttachBackoff = 20 * time.Second
	lastAttachBackoff  = 10 * time.Minute
	// retryWindow is time enough, once a back-off has ended, for a pass to try the Node again.
	retryWindow = 10 * time.Second
)

// attachBackoff remembers the Nodes to which Oxide has refused to attach an address. An unreachable
// sled shows only at the attach, when a working address has already been detached for it. So each
// further refusal keeps addresses away for longer.
type attachBackoff struct {
	current *cache.Expiring
	// recent outlasts current by retryWindow. A refusal after that is a new fault, not the same one again.
	recent    *cache.Expiring
	durations workqueue.TypedRateLimiter[string]
}

func newAttachBackoff() attachBackoff {
	durations := workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstAttachBackoff, lastAttachBackoff)
	return attachBackoff{cache.NewExpiring(), cache.NewExpiring(), durations}
}

// extend records a refusal. Those that come during a back-off count as one.
func (b attachBackoff) extend(node string) {
	if b.active(node) {
		return
	}
	if _, repeated := b.recent.Get(node); !repeated {
		b.durations.Forget(node)
	}
	duration := b.durations.When(node)
	b.current.Set(node, true, duration)
	b.recent.Set(node, true, duration+retryWindow)
}

func (b attachBackoff) reset(node string) {
	b.current.Delete(node)
	b.durations.Forget(node)
}

func (b attachBackoff) active(node string) bool {
	// Each pass asks of every Node, and Get allocates.
	if b.current.Len() == 0 {
		return false
	}
	_, found := b.current.Get(node)
	return found
}
