package execute

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
)

const (
	// maxWriteTries covers a write of our conditions between a plan and its write.
	maxWriteTries = 3
	// maxQuickRepeats is how often a Service may get the same write in quick succession. After that it gets one a second.
	maxQuickRepeats = 40
)

// write is the one path for a Service's status, finalizer and conditions. It fails with a
// conflict if the Service has changed since it was read, other than in its conditions.
func (e *Executor) write(ctx context.Context, service *corev1.Service, patch kube.ServicePatch) (err error) {
	var written *corev1.Service
	for try := range maxWriteTries {
		if latest := e.services.latest(service); differOnlyInConditions(service, latest) {
			service = latest
		} else if try > 0 {
			break
		}
		written, err = patch.Apply(ctx, e.Client, service)
		if !apierrors.IsConflict(err) {
			break
		}
		e.readLive(ctx, service)
	}
	if err != nil {
		return fmt.Errorf("writing the Service: %w", err)
	}
	e.services.saw(written)
	return nil
}

func differOnlyInConditions(a, b *corev1.Service) bool {
	sameMeta := a.UID == b.UID && a.DeletionTimestamp.Equal(b.DeletionTimestamp) &&
		maps.Equal(a.Annotations, b.Annotations) && slices.Equal(a.Finalizers, b.Finalizers)
	return a == b || (sameMeta && kube.HasIngress(a, b.Status.LoadBalancer.Ingress) && reflect.DeepEqual(a.Spec, b.Spec))
}

// readLive follows a conflict, since a watch that has stalled would never bring the newer version.
func (e *Executor) readLive(ctx context.Context, service *corev1.Service) {
	ctx, cancel := context.WithTimeout(ctx, kube.ServiceTimeout(service))
	defer cancel()
	if live, err := e.Client.CoreV1().Services(service.Namespace).Get(ctx, service.Name, metav1.GetOptions{}); err == nil {
		e.services.saw(live)
	}
}

// writeStatus sets the entries, and any conditions with them.
func (e *Executor) writeStatus(ctx context.Context, w plan.WriteService) error {
	if err := kube.InParallel(w.Attached, func(a *address.Address) error { return e.Mover.ConfirmAttached(ctx, a) }); err != nil {
		return err
	}
	// The address may be on its way already, so a shutdown must not keep the status from following.
	return e.write(context.WithoutCancel(ctx), w.Service, w.ServicePatch)
}

func (e *Executor) writeService(ctx context.Context, w plan.WriteService) error {
	switch {
	case w.Kind == plan.StatusJob && e.isFight(w.Service, w.Kind, kube.ServicePatch{Ingress: w.Ingress}):
		return reasons.StatusKeepsChanging.Warningf("The status keeps changing back")
	case w.Kind == plan.StatusJob:
		return e.writeStatus(ctx, w)
	case w.Kind == plan.ConditionJob && e.isFight(w.Service, w.Kind, w.ServicePatch):
		return address.ErrOutdated
	case w.Kind == plan.FinalizerJob && e.isFight(w.Service, w.Kind, w.ServicePatch):
		return reasons.FinalizerKeepsVanishing.Warningf("The finalizer keeps being removed")
	}
	// Few of these run at once, so that a burst of them delays no failover.
	if err := e.upkeepWrites.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.upkeepWrites.Release(1)
	err := e.write(ctx, w.Service, w.ServicePatch)
	if err == nil && w.Service.DeletionTimestamp != nil {
		// The cache shows the Service until the informer catches up. Backing off meanwhile spares a second write.
		return address.ErrOutdated
	}
	return err
}

// isFight reports that we keep writing the same value, which something else must be undoing. A job's back-off
// does not slow that, since each write succeeds. Our own changes are not limited, however many they are.
func (e *Executor) isFight(service *corev1.Service, kind plan.JobKind, value kube.ServicePatch) bool {
	type repeats struct {
		value   kube.ServicePatch
		limiter *rate.Limiter
	}
	key := string(service.UID) + string(kind)
	stored, _ := e.lastWrites.Get(key)
	last, known := stored.(repeats)
	if !known || !reflect.DeepEqual(last.value, value) {
		last = repeats{value, rate.NewLimiter(1, maxQuickRepeats)}
	}
	e.lastWrites.Set(key, last, time.Minute)
	return !last.limiter.Allow()
}
