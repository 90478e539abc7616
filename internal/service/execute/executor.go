// Package execute carries out the Actions of a plan: it makes the calls, backs off after a failure, and
// checks at the last moment that what the plan assumed still holds.
package execute

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/base"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
)

// Dependencies are what an Executor works with.
type Dependencies struct {
	base.Dependencies
	Addresses *address.Cache
	Mover     *address.Mover
	// ConcurrentSyncs is --concurrent-service-syncs: how many Services have a finalizer or a condition written at once.
	ConcurrentSyncs int
}

// Executor runs Actions in the background.
type Executor struct {
	Dependencies
	jobs
	services     *ServiceCache
	claiming     sync.Mutex
	upkeepWrites *semaphore.Weighted
	lastWrites   *utilcache.Expiring
}

// New returns an Executor that sends wake whenever a job ends.
func New(d Dependencies, services *ServiceCache, wake kube.Signal) *Executor {
	return &Executor{
		Dependencies: d, services: services,
		jobs:         jobs{wake: wake, backoff: kube.NewBackoff[plan.JobKey](), byKey: map[plan.JobKey]plan.Job{}},
		upkeepWrites: semaphore.NewWeighted(int64(max(1, d.ConcurrentSyncs))), lastWrites: utilcache.NewExpiring(),
	}
}

// Start starts the Result's Actions.
func (e *Executor) Start(ctx context.Context, result plan.Result) {
	e.start(result, func(action plan.Action) error { return e.run(ctx, action) })
}

func (e *Executor) run(ctx context.Context, action plan.Action) error {
	switch action := action.(type) {
	case plan.Acquire:
		return e.acquire(ctx, action)
	case plan.Move:
		return e.move(ctx, action)
	case plan.WriteService:
		return e.writeService(ctx, action)
	case plan.Release:
		return e.release(ctx, action)
	case plan.ListAddresses:
		return e.Addresses.Refresh(ctx, action.Kind, time.Now())
	}
	return fmt.Errorf("unknown action %T", action)
}

func (e *Executor) record(services []*corev1.Service, event reasons.Warning) {
	for _, service := range services {
		e.Events.Record(service, event)
	}
}
