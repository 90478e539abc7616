package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/ownership"
)

// finalizerGrace is how old a Service must be before we add the finalizer, so that there is seldom a second write.
const finalizerGrace = 3 * time.Second

// AddFinalizer puts the load balancer finalizer on a Service.
type AddFinalizer struct{ Service *corev1.Service }

// Job implements Action.
func (a AddFinalizer) Job() JobKey {
	return JobKey{Kind: FinalizerJob, Owner: ownership.ServiceOwner(a.Service)}
}

// Intent implements Action.
func (a AddFinalizer) Intent() string { return a.Service.ResourceVersion }

// scheduleFinalizer steps in for upstream, whose retry after a failure may be five minutes away.
func (s *scheduler) scheduleFinalizer(service *service) {
	if due := service.CreationTimestamp.Add(finalizerGrace); s.now.Before(due) {
		s.wakeBy(due)
		return
	}
	s.reportError(s.want(AddFinalizer{service.Service}), service)
}
