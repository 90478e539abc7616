package execute

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
)

// jobs runs Actions, and keeps the error and the back-off of each job that has failed.
type jobs struct {
	wake    kube.Signal
	running sync.WaitGroup
	backoff workqueue.TypedRateLimiter[plan.JobKey]

	mu    sync.Mutex
	byKey map[plan.JobKey]plan.Job
}

// Jobs returns the jobs that are running or have failed. Call it before reading the caches: a job that it
// shows as ended has then left all its effects in them.
func (j *jobs) Jobs() map[plan.JobKey]plan.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.byKey)
}

// Wait returns once no job is running.
func (j *jobs) Wait() { j.running.Wait() }

func (j *jobs) end(key plan.JobKey, err error) {
	defer j.wake.Send()
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil {
		j.forget(key)
		return
	}
	job := plan.Job{Intent: j.byKey[key].Intent, Err: j.byKey[key].Err, RetryAt: time.Now().Add(j.backoff.When(key))}
	if worthReporting(err) {
		job.Err = err
		klog.ErrorS(err, "Will retry", "job", key.Kind, "owner", key.Owner, "slot", key.Slot, "subject", key.Subject)
	}
	j.byKey[key] = job
}

// worthReporting is false of a job that only lost a race, or that a shutdown cut short.
func worthReporting(err error) bool {
	return !errors.Is(err, address.ErrOutdated) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) &&
		!errors.Is(err, context.Canceled)
}

// start runs the Result's Actions, and forgets the failed jobs that it no longer wants.
func (j *jobs) start(result plan.Result, run func(plan.Action) error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, action := range result.Actions {
		key := action.Job()
		if action.Intent() != j.byKey[key].Intent {
			j.backoff.Forget(key)
		}
		j.byKey[key] = j.byKey[key].Start(action)
		j.running.Go(func() { j.end(key, run(action)) })
	}
	for key := range j.byKey {
		if !result.KeepJobs.Has(key) {
			j.forget(key)
		}
	}
}

func (j *jobs) forget(key plan.JobKey) {
	delete(j.byKey, key)
	j.backoff.Forget(key)
}
