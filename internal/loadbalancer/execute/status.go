package execute

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// A Service's status may change this many times in a burst, and then once a second.
const statusBurst = 40

// statusWriter writes Services' statuses.
type statusWriter struct {
	client   kubernetes.Interface
	services *ServiceCache
	ports    portGuard

	mu sync.Mutex
	// limiters keep a fight with another writer of a status from becoming a tight loop.
	limiters map[types.UID]*rate.Limiter
}

func newStatusWriter(client kubernetes.Interface, services *ServiceCache) *statusWriter {
	return &statusWriter{client: client, services: services, ports: portGuard{services: services.List}, limiters: map[types.UID]*rate.Limiter{}}
}

func (w *statusWriter) allow(uid types.UID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.limiters[uid] == nil {
		w.limiters[uid] = rate.NewLimiter(1, statusBurst)
	}
	return w.limiters[uid].Allow()
}

func (w *statusWriter) forgetIdleLimiters() {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.limiters, func(_ types.UID, limiter *rate.Limiter) bool { return limiter.Tokens() >= statusBurst })
}

// write fails with a conflict if the Service has changed since it was read: its ports may have.
func (w *statusWriter) write(ctx context.Context, service *corev1.Service, entries plan.Ingress) (*corev1.Service, error) {
	if !plan.HasStatus(service, entries) && !w.allow(service.UID) {
		return nil, reasons.StatusKeepsChanging.Warningf("The status keeps changing back")
	}
	release, err := w.ports.reserve(service, entries)
	if err != nil {
		return nil, err
	}
	defer release()
	written, err := newServicePatch(service, entries).apply(ctx, w.client, service)
	if err != nil {
		return nil, fmt.Errorf("writing the status: %w", err)
	}
	w.services.wrote(written)
	return written, nil
}
