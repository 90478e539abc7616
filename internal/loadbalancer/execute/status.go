package execute

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// statusWriter writes Services' statuses.
type statusWriter struct {
	client   kubernetes.Interface
	services *ServiceCache
	ports    portGuard
	limiter  writeLimiter
}

func newStatusWriter(client kubernetes.Interface, services *ServiceCache) *statusWriter {
	return &statusWriter{client: client, services: services, ports: portGuard{services: services.List}}
}

// write fails with a conflict if the Service has changed since it was read: its ports may have.
func (w *statusWriter) write(ctx context.Context, service *corev1.Service, entries plan.Ingress) (*corev1.Service, error) {
	if !plan.HasStatus(service, entries) && !w.limiter.allow(service.UID) {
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
