package provider

import (
	"k8s.io/client-go/kubernetes"

	"github.com/oxideccm/oxide-ccm/internal/firewall"
)

func buildFirewall(p *Provider, name string, _ kubernetes.Interface) (runner, error) {
	controller := firewall.New(p.cfg, p.api, p.inv, p.reporter(name))
	controller.LastLeaderLeftWork = p.election.LastLeaderLeftWork
	p.firewall.Store(controller)
	return controller, nil
}
