package e2e

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
	"github.com/oxideccm/oxide-ccm/internal/sim"
)

// Each test here is a rare turn of events, such as make chaos finds, cut down.

func TestADyingServiceKeepsItsPortFromAnAddressMovedByHand(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "a")
	s.serve("old", 443)
	s.join("b")
	web := s.serve("web", 443)
	s.Rack.Inject(sim.Fault{Operations: []string{"floating_ip_delete"}, Status: http.StatusInternalServerError})
	s.whileDown(func() {
		s.DeleteService("old")
		s.must(s.Rack.AttachFloatingIP(web.ID, "a"))
	})
	s.waitOn("web", "b")
	s.expectStatuses("web", web, "b")
	expectEqual(t, "type of the dying Service", s.Service("old").Spec.Type, corev1.ServiceTypeLoadBalancer)
}

func TestRulesThatAKilledLeaderFailedToPushAreEnforced(t *testing.T) {
	t.Parallel()
	env := harness.New(t)
	unpushed := env.Rack.Inject(sim.Fault{FirewallPushFails: true})
	ccm := env.StartCCM(harness.CCMOptions{Config: manageFirewall})
	env.Join("a")
	env.CreateService(officeOnly("web", 443))
	env.WaitServiceEvent("web", "FirewallNotUpdated", "stored but not enforced")
	ccm.Kill()
	unpushed.Remove()
	waitAdmitted(env)
	ccm.Restart()
	waitAdmitted(env, "office a:443")
}

func TestASuccessorIsNotDeletedInAnothersPlace(t *testing.T) {
	t.Parallel()
	env := harness.New(t)
	ccm := startSweeping(env, "")
	gone := joinMortal(env, "a")[0]
	deleting, replaced := make(chan struct{}, 1), make(chan struct{})
	ccm.Tap.Intercept(func(write harness.Write) int {
		if write.Method == http.MethodDelete {
			deleting <- struct{}{}
			<-replaced
		}
		return harness.Pass
	})
	harness.Must(t, env.Rack.DeleteInstance("a"))
	gone.Die()
	harness.Eventually(t, "the deletion to be sent", func() error { return harness.Unless(len(deleting) > 0, "it is not") })
	env.DeleteNode("a")
	env.Join("a")
	close(replaced)
	env.WaitSweeps(1)
	env.WaitInitialized("a")
}

func TestAServiceThatCannotLeaveItsSubnetBlocksNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "a")
	s.serve("taken", 443)
	s.serve("web", 443, asSubnet)
	s.join("b")
	git := annotated(harness.LoadBalancer("git", 443), asSubnet)
	git.Spec.Ports = append(git.Spec.Ports, corev1.ServicePort{Name: "ssh", Port: 22})
	s.CreateService(git)
	s.waitOn("git", "b")

	s.annotate("git", "address-type=")
	s.WaitServiceEvent("git", "PortReserved")
	s.annotate("web", "address-type=")
	s.waitOn("web", "b")
	s.waitOn("git", "b")
}

func TestADualStackServiceThatCanLeaveOnlyOneSubnetBlocksNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "a")
	// With no pool of IPv6 floating IPs, that family keeps its subnet.
	sim.Must(s.Rack.AddSubnetPool(sim.PoolSpec{Name: "six", Default: true, Ranges: sim.Prefixes("2001:db8:2::/112")}))
	s.serve("taken", 443)
	s.serve("web", 443, asSubnet)
	s.joinWith("b", dualStackNIC, harness.NodeSpec{})
	git := annotated(withFamilies(harness.LoadBalancer("git", 443), corev1.IPv4Protocol, corev1.IPv6Protocol), asSubnet)
	git.Spec.Ports = append(git.Spec.Ports, corev1.ServicePort{Name: "ssh", Port: 22})
	s.CreateService(git)
	subnet := s.waitOn("git", "b")

	s.annotate("git", "address-type=")
	s.WaitServiceEvent("git", "PortReserved")
	s.annotate("web", "address-type=")
	s.waitOn("web", "b")
	expectEqual(t, "address of git", s.waitServed("git"), subnet)
}

func TestASharedAddressMovesToWhereOnlyItsNewcomerHasThePort(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "a")
	shared := s.serve("dns", 53, "shared-ip=front")
	s.serve("taken", 443)
	s.join("b")
	s.serve("web", 443)

	s.annotate("web", "shared-ip=front")
	s.waitIP("web", shared.IP)
	s.waitOn("web", "b")
	s.waitOn("dns", "b")
}

func TestASubnetThatLostItsMarkKeepsItsFirewallRule(t *testing.T) {
	t.Parallel()
	s := newSite(t, manageFirewall, "a")
	s.CreateService(annotated(officeOnly("web", 443), asSubnet))
	s.waitOn("web", "a")
	waitAdmitted(s.Env, "office a:443")

	s.whileDown(func() {
		old := s.Rack.ExternalSubnets()[0]
		s.must(s.Rack.DeleteExternalSubnet(old.ID))
		sim.Must(s.Rack.CreateExternalSubnet(sim.ExternalSubnetSpec{Name: old.Name, Description: "Tidied up.", Subnet: old.Subnet, Instance: "a"}))
		s.setPort("web", 8443)
	})
	s.WaitServiceEvent("web", "AddressNotInherited")
	waitAdmitted(s.Env, "office a:8443")
}
