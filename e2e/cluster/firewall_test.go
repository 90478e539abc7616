//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/oxideccm/oxide-ccm/e2e/cluster/testbed"
	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

func (s *suite) firewallFollowsService(t *testing.T) {
	s.install(t, chartValues{})
	operatorRules := s.Rack.FirewallRules("")
	s.createBackend(t, "admin", nil)
	svc := s.expose(t, "admin", closedPort)

	t.Log("closed: the firewall is not managed, and the Service says what is missing")
	s.awaitFirewalled(t, svc, testbed.ClientA)
	s.awaitEvent(t, svc, "FirewallClosed", strconv.Itoa(closedPort))

	t.Log("opened: an upgrade turns firewall.manage on, and rolls the pods")
	s.install(t, chartValues{manageFirewall: true})
	svc.awaitAnswer(t, testbed.ClientA)
	svc.awaitAnswer(t, testbed.ClientB)

	t.Log("limited to a source range")
	kubectl(t, "patch", "service", svc.name, "--patch",
		fmt.Sprintf(`{"spec": {"loadBalancerSourceRanges": ["%s/32"]}}`, testbed.ClientA.IP))
	s.awaitFirewalled(t, svc, testbed.ClientB)
	svc.awaitAnswer(t, testbed.ClientA)

	t.Log("closed again: without the Service, the operator's rules are all that is left")
	kubectl(t, "delete", "service", svc.name, "--timeout="+harness.Patience.String())
	harness.Eventually(t, "the CCM's rules to go", func() error {
		diff := cmp.Diff(operatorRules, s.Rack.FirewallRules(""))
		return harness.Unless(diff == "", "rules (-before +after):\n%s", diff)
	})
}

// awaitFirewalled waits until it is the VPC firewall that stops a client, and not a missing
// attachment or kube-proxy, which enforces source ranges too.
func (s *suite) awaitFirewalled(t *testing.T, svc service, client testbed.Client) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the firewall to keep %s from %s", client.IP, svc.public), func() error {
		before, errBefore := s.Gateway.Firewalled()
		_, outcome := client.Ask(svc.public)
		after, errAfter := s.Gateway.Firewalled()
		harness.Must(t, errors.Join(errBefore, errAfter))
		return harness.Unless(errors.Is(outcome, syscall.ECONNREFUSED) && after > before,
			"the request's error is %v, and the firewall refused %d packets", outcome, after-before)
	})
}
