package loadbalancer

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/request"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
)

// Upstream keeps the finalizer, but after a failure its retry may be five minutes away. Then we step in.

// finishDeletion takes the finalizer off once the Service's addresses have been let go.
func (c *Controller) finishDeletion(ctx context.Context, deleted *corev1.Service) {
	defer c.finishing.Delete(deleted.UID)
	_ = wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		object, _, _ := c.Informers.Core().V1().Services().Informer().GetStore().GetByKey(ownership.ServiceOwner(deleted).String())
		service, ok := object.(*corev1.Service)
		if !ok || service.UID != deleted.UID || request.NeedsLoadBalancer(service) || !servicehelpers.HasLBFinalizer(service) {
			return true, nil
		}
		asks, _ := request.Parse(service)
		// The last pass is asked first, as it costs no list.
		last := c.last.Load()
		released := last.Blocked == nil && !last.Busy.HasAny(ownership.ServiceOwner(service), asks.Owner(service)) && c.awaitRelease(ctx, service) == nil
		if !released {
			return false, nil
		}
		err := c.patchFinalizer(service, func(after *corev1.Service) {
			after.Finalizers = slices.DeleteFunc(after.Finalizers, func(name string) bool { return name == servicehelpers.LoadBalancerCleanupFinalizer })
			after.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		})
		return err == nil, nil
	})
}

// patchFinalizer fails with a conflict if the Service has changed, since it may have died or come back to life.
func (c *Controller) patchFinalizer(service *corev1.Service, edit func(*corev1.Service)) error {
	before, after := service.DeepCopy(), service.DeepCopy()
	before.ResourceVersion = ""
	edit(after)
	_, err := servicehelpers.PatchService(c.Client.CoreV1(), before, after)
	return err
}
