package loadbalancer

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/request"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
)

const (
	// deletionPatience is how long one of upstream's workers is kept waiting.
	deletionPatience = 5 * time.Second
	deletionPoll     = 20 * time.Millisecond
)

var _ cloudprovider.LoadBalancer = (*Controller)(nil)

// GetLoadBalancerName implements cloudprovider.LoadBalancer. Upstream does not use it.
func (*Controller) GetLoadBalancerName(_ context.Context, _ string, service *corev1.Service) string {
	return ownership.ServiceOwner(service).String()
}

// GetLoadBalancer always says that one exists: on "absent" upstream would drop
// the finalizer without asking us to delete.
func (*Controller) GetLoadBalancer(_ context.Context, _ string, service *corev1.Service) (*corev1.LoadBalancerStatus, bool, error) {
	return &service.Status.LoadBalancer, true, nil
}

// EnsureLoadBalancer leaves the work, and the status, to our own loop.
func (c *Controller) EnsureLoadBalancer(context.Context, string, *corev1.Service, []*corev1.Node) (*corev1.LoadBalancerStatus, error) {
	c.wake.Send()
	return nil, cloudprovider.ImplementedElsewhere
}

// UpdateLoadBalancer has nothing to do, since our own loop watches the Nodes.
func (*Controller) UpdateLoadBalancer(context.Context, string, *corev1.Service, []*corev1.Node) error {
	return cloudprovider.ImplementedElsewhere
}

// EnsureLoadBalancerDeleted returns nil, upon which upstream drops the finalizer,
// once our loop has let the Service's addresses go.
func (c *Controller) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *corev1.Service) error {
	if service.Spec.LoadBalancerClass != nil {
		return nil
	}
	// Upstream deletes a vanished namesake again before it gives a new Service the
	// finalizer. An error would hold that up for minutes, and our loop collects orphans.
	object, _, _ := c.Informers.Core().V1().Services().Informer().GetStore().GetByKey(ownership.ServiceOwner(service).String())
	if successor, ok := object.(*corev1.Service); ok && successor.UID != service.UID {
		return nil
	}
	err := c.awaitRelease(ctx, service)
	if err != nil {
		if _, already := c.finishing.LoadOrStore(service.UID, true); !already {
			go c.finishDeletion(ctx, service)
		}
	}
	return err
}

// awaitRelease waits a while for a pass that, after a fresh list, has nothing left to do for the Service.
func (c *Controller) awaitRelease(ctx context.Context, service *corev1.Service) error {
	asked := time.Now()
	asks, _ := request.Parse(service)
	var listed time.Time
	why := plan.ErrNotRead
	_ = wait.PollUntilContextTimeout(ctx, deletionPoll, deletionPatience, true, func(context.Context) (bool, error) {
		if listed.IsZero() && c.Inventory.Synced() {
			// Other deletions share this list, so our own deadline must not cut it short.
			if why = c.executor.ListAddresses(ctx, asked); why != nil {
				return false, why
			}
			listed = time.Now()
			c.wake.Send()
		}
		switch last := c.last.Load(); {
		case listed.IsZero() || last.began.Before(listed):
			why = plan.ErrNotRead
		case last.Blocked != nil:
			why = last.Blocked
		case last.Busy.HasAny(ownership.ServiceOwner(service), asks.Owner(service)):
			why = errors.New("its address is still being released; see its other events")
		default:
			why = nil
		}
		return why == nil, nil
	})
	if why != nil {
		return fmt.Errorf("the Service keeps its finalizer for now: %w", why)
	}
	return nil
}
