//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/oxideccm/oxide-ccm/e2e/cluster/testbed"
	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

// writeTimeout is the CCM's for most writes. One that waited for a lost reply would take at least that long.
const writeTimeout = 15 * time.Second

// ownWritesCutNoCall has the CCM make the writes that lose their own replies.
func (s *suite) ownWritesCutNoCall(t *testing.T) {
	s.install(t, chartValues{manageFirewall: true})
	leader := s.leader(t)
	s.createBackend(t, "own", s.otherThan(leader))

	t.Log("a firewall write is answered, and so is not repeated")
	svc := s.expose(t, "own", closedPort, heldBy(leader))
	kubectl(t, "wait", "--for=condition=OxideFirewallOpen", "service/"+svc.name, "--timeout="+harness.Patience.String())
	s.expectCutFlows(t, func() {
		s.Rack.ResetStats()
		kubectl(t, "patch", "service", svc.name, "--patch", fmt.Sprintf(`{"spec": {"loadBalancerSourceRanges": ["%s/32"]}}`, testbed.ClientA.IP))
		harness.Eventually(t, "the write to be read back", func() error {
			writes, reads := s.Rack.Calls("vpc_firewall_rules_update"), s.Rack.Calls("vpc_firewall_rules_view")
			return harness.Unless(writes > 0 && reads >= 3, "there were %d writes and %d reads", writes, reads)
		})
	})
	if writes := s.Rack.Calls("vpc_firewall_rules_update"); writes != 1 {
		t.Errorf("the firewall was written %d times", writes)
	}

	t.Log("a detach from the leader's own Node is followed by its attach")
	svc.awaitAnswer(t, testbed.ClientA)
	unpin(t, svc)
	s.Gateway.ForgetOutages()
	s.expectCutFlows(t, func() {
		kubectl(t, "cordon", leader.Name)
		s.awaitMovedFrom(t, svc, leader)
	})
	kubectl(t, "uncordon", leader.Name)
	s.awaitUsableNodes(t)
	svc.awaitAnswer(t, testbed.ClientA)
	outages := s.Gateway.Outages(svc.public.Addr())
	if len(outages) != 1 || outages[0].End.Sub(outages[0].Start) >= writeTimeout {
		t.Fatalf("the outages were %v", outages)
	}
	t.Logf("detached for %s", outages[0].End.Sub(outages[0].Start).Round(time.Millisecond))
}

// expectCutFlows fails unless the gateway loses some packet of a Node's own during the action.
func (s *suite) expectCutFlows(t *testing.T, action func()) {
	t.Helper()
	before, errBefore := s.Gateway.Cut()
	action()
	after, errAfter := s.Gateway.Cut()
	harness.Must(t, errors.Join(errBefore, errAfter, harness.Unless(after > before, "the gateway cut no flow")))
}
