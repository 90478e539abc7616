package provider

import (
	"k8s.io/client-go/kubernetes"

	"github.com/oxideccm/oxide-ccm/internal/firewall"
)

func buildFirewall(p *Provider, name string, _ kubernetes.Interface) (runner, error) {
	controller := firewall.New(p.cfg, p.api, p.inv, p.reporter(name))
	controller.AfterCrash, p.onExposures = p.election.LastLeaderCrashed, controller.Set
	return controller, nil
}
