package loadbalancer

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/oxideccm/oxide-ccm/internal/kube"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// errOutdated ends a job whose plan no longer fits the facts.
var errOutdated = errors.New("things changed since the plan was made")

// jobKey names one line of work, of which one job runs at a time.
type jobKey struct {
	verb  string
	owner owner
	// subject tells apart the jobs of one verb and owner.
	subject string
}

// job is the state of one line of work.
type job struct {
	running bool
	// intent is what the last try set out to do. A new intent does not wait for the old one's back-off.
	intent    string
	notBefore time.Time
	err       error
	wanted    bool
}

// jobs runs the calls that passes ask for, each line backing off by itself, so
// that a stuck address delays no other. Only the planning loop may call it.
type jobs struct {
	wake    kube.Signal
	byKey   map[jobKey]*job
	backoff workqueue.TypedRateLimiter[jobKey]
	group   sync.WaitGroup
	// start runs a job in the background.
	start func(job func())
	// next is when the loop must look again without being woken.
	next time.Time

	mu    sync.Mutex
	ended map[jobKey]error
}

func newJobs(wake kube.Signal) *jobs {
	j := &jobs{
		wake: wake, byKey: map[jobKey]*job{}, ended: map[jobKey]error{},
		backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[jobKey](firstRetry, lastRetry),
	}
	j.start = j.group.Go
	return j
}

// begin takes in the jobs that have ended. It must come before the pass reads
// anything, so that a job which is not running has left all its traces.
func (j *jobs) begin(idle time.Duration) {
	j.next = time.Now().Add(idle)
	j.mu.Lock()
	defer j.mu.Unlock()
	for key, err := range j.ended {
		state := j.byKey[key]
		state.running = false
		if err == nil {
			j.drop(key)
			continue
		}
		state.notBefore = time.Now().Add(j.backoff.When(key))
		if !errors.Is(err, errOutdated) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !errors.Is(err, context.Canceled) {
			state.err = err
			klog.ErrorS(err, "Will retry", "job", key.verb, "owner", key.owner, "subject", key.subject)
		}
	}
	clear(j.ended)
}

// want starts a job unless one is running or backing off. It returns the last try's error.
func (j *jobs) want(ctx context.Context, key jobKey, intent string, run func(context.Context) error) error {
	state := j.byKey[key]
	if state == nil || !state.running && state.intent != intent {
		j.backoff.Forget(key)
		state = &job{intent: intent}
		j.byKey[key] = state
	}
	state.wanted = true
	switch {
	case state.running:
	case time.Now().Before(state.notBefore):
		j.wakeAt(state.notBefore)
	default:
		state.running = true
		j.start(func() {
			err := run(ctx)
			j.mu.Lock()
			j.ended[key] = err
			j.mu.Unlock()
			j.wake.Send()
		})
	}
	return state.err
}

// keep carries a line of work over a pass that does not want to run it, and returns its last error.
func (j *jobs) keep(key jobKey) error {
	if state := j.byKey[key]; state != nil {
		state.wanted = true
		return state.err
	}
	return nil
}

// end forgets the lines of work that the pass did not ask for.
func (j *jobs) end() {
	for key, state := range j.byKey {
		if !state.wanted && !state.running {
			j.drop(key)
		}
		state.wanted = false
	}
}

func (j *jobs) drop(key jobKey) {
	delete(j.byKey, key)
	j.backoff.Forget(key)
}

func (j *jobs) running(key jobKey) bool {
	return j.byKey[key] != nil && j.byKey[key].running
}

func (j *jobs) wakeAt(at time.Time) {
	if at.Before(j.next) {
		j.next = at
	}
}
