package execute

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/service/plan"
)

func TestOurWriteIsSeenBeforeTheInformerShowsIt(t *testing.T) {
	informer := coreinformers.NewTypedServiceInformer(nil, metav1.NamespaceAll, 0, nil)
	services, err := NewServiceCache(informer)
	if err != nil {
		t.Fatal(err)
	}
	version := func(resourceVersion, ip string) *corev1.Service {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1", ResourceVersion: resourceVersion}}
		service.Spec.Type, service.Status.LoadBalancer.Ingress = corev1.ServiceTypeLoadBalancer, plan.Ingress{{IP: ip}}
		return service
	}
	inform := func(service *corev1.Service) {
		if err := informer.GetStore().Update(service); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(when, ip string) {
		t.Helper()
		if listed := services.List(); len(listed) != 1 || listed[0].Status.LoadBalancer.Ingress[0].IP != ip {
			t.Errorf("%s: got %v, want the status %s", when, listed, ip)
		}
	}

	inform(version("9", "172.30.0.5"))
	services.saw(version("11", "172.30.0.6"))
	services.saw(version("10", "172.30.0.5"))
	expect("after our write", "172.30.0.6")
	inform(version("11", "172.30.0.6"))
	expect("once the informer shows it", "172.30.0.6")
	if len(services.replies) > 0 {
		t.Error("the reply is still kept")
	}
}
