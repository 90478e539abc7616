package execute

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan"
)

// servicePatch is a change to one version of a Service. It fails with a conflict if there has been
// another since: the Service's ports may have changed, or it may have been deleted or have come back.
type servicePatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		// Finalizers replaces the list unless nil.
		Finalizers []string `json:"finalizers,omitzero"`
	} `json:"metadata"`
	Status struct {
		LoadBalancer struct {
			Ingress plan.Ingress `json:"ingress"`
		} `json:"loadBalancer"`
	} `json:"status"`
}

func newServicePatch(service *corev1.Service, entries plan.Ingress) (patch servicePatch) {
	patch.Metadata.ResourceVersion, patch.Status.LoadBalancer.Ingress = service.ResourceVersion, entries
	return patch
}

// apply writes to the status subresource, which takes finalizers too. So the CCM needs no right to edit a Service's spec.
func (p servicePatch) apply(ctx context.Context, client kubernetes.Interface, service *corev1.Service) (*corev1.Service, error) {
	data, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kubernetesTimeout)
	defer cancel()
	return client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, data, metav1.PatchOptions{}, "status")
}
