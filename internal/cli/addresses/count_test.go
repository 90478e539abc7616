package addresses

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oxideccm/oxide-ccm/e2e/oxideapitest"
	"github.com/oxideccm/oxide-ccm/e2e/sim"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// projectOfBlue has a floating IP of cluster blue's Service shop/web for each ending of a mark.
func projectOfBlue(t *testing.T, endings ...string) (project Project, ips []string) {
	rack, api := oxideapitest.InMemory(t)
	for i, ending := range endings {
		spec := sim.FloatingIPSpec{Name: fmt.Sprint("web-", i), Description: "[oxide-ccm/v1 cluster=blue service=shop/web" + ending}
		ips = append(ips, sim.Must(rack.CreateFloatingIP(spec)).IP.String())
	}
	return sim.Must(ReadProject(t.Context(), api, sim.DefaultProject)), ips
}

// clusterWithWeb has the Service shop/web, which asks for two addresses and shows one.
func clusterWithWeb(id, shown string) Cluster {
	web := corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{request.AnnotationCount: "2"}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
	}
	web.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: shown}}
	return Cluster{ID: id, Services: []corev1.Service{web}}
}

func TestAdoptGivesOneAnnotationThatBringsAllOfAServicesAddressesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		project, ips := projectOfBlue(t, " retain] (unused)", " index=1]", "]")
		notes := Adopt(project, clusterWithWeb("green", "192.0.2.99"), "blue").notes
		if want := request.AnnotationAddress + "=" + ips[2] + "," + ips[1] + " "; len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("the notes are %q, want one with %q", notes, want)
		}
	})
}

func TestHandBackLeavesAServiceWithSeveralAddressesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The second address is dark, and so has left the status.
		project, ips := projectOfBlue(t, "]", " index=1]")
		p := HandBack(project, clusterWithWeb("blue", ips[0]), "kubernetes")
		if len(p.problems) != 1 || !strings.Contains(p.problems[0], request.AnnotationCount) || len(p.changes) > 0 {
			t.Errorf("the problems are %q, with %d changes", p.problems, len(p.changes))
		}
	})
}
