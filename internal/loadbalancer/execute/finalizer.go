package execute

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"
)

// addFinalizer fails with a conflict if the Service has changed, since it may have been deleted.
func (e *Executor) addFinalizer(service *corev1.Service) error {
	before, after := service.DeepCopy(), service.DeepCopy()
	before.ResourceVersion = ""
	after.Finalizers = append(after.Finalizers, servicehelpers.LoadBalancerCleanupFinalizer)
	if _, err := servicehelpers.PatchService(e.Client.CoreV1(), before, after); err != nil {
		return fmt.Errorf("adding the finalizer: %w", err)
	}
	return nil
}
