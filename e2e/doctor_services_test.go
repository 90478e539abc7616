package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
	"github.com/oxideccm/oxide-ccm/e2e/sim"
	"github.com/oxideccm/oxide-ccm/internal/kube"
)

// doctorService creates a Service as upstream leaves it, with annotations under our prefix given as key, value.
func doctorService(env *harness.Env, name string, port int32, annotations ...string) *corev1.Service {
	service := harness.LoadBalancer(name, port)
	service.Finalizers = []string{servicehelpers.LoadBalancerCleanupFinalizer}
	for i := 0; i < len(annotations); i += 2 {
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, "oxide.computer/"+annotations[i], annotations[i+1])
	}
	return env.CreateService(service)
}

func TestDoctorJudgesRequestsAndPools(t *testing.T) {
	t.Parallel()
	env := harness.New(t)
	env.JoinWith(sim.InstanceSpec{}, harness.NodeSpec{Name: "a"})
	sim.Must(env.Rack.AddIPPool(sim.PoolSpec{Name: "public", Ranges: sim.Prefixes("100.64.0.0/24")}))
	doctorService(env, "pooled", 80, "floating-ip-pool", "public")
	doctorService(env, "no-pool", 81, "address-type", "external-subnet", "subnet-pool", "absent")
	doctorService(env, "invalid", 82, "floating-ip", "nonsense")
	doctorService(env, "typo", 83, "floating-pi", "x")
	doctorService(env, "unnamed", 84, "floating-ip-name", "absent")
	doctorService(env, "ssh", 22)
	doctorService(env, "routed-ssh", 22, "address-type", "external-subnet")

	report := diagnose(t, env, harness.CCMOptions{})
	expectFindings(t, report, "pools", "skip NotListable", "skip NotListable", "ok Linked IP pool public",
		"skip NotViewable subnet pool absent")
	expectFindings(t, report, "services", "warn Provisioning default/pooled", "warn Provisioning default/no-pool",
		"fail InvalidRequest default/invalid",
		"warn UnknownAnnotation default/typo", "fail AddressUnavailable default/unnamed",
		"fail PortReserved default/ssh", "warn Provisioning default/routed-ssh")

	harness.Must(t, env.Rack.SetSiloRole(env.Rack.Token(), sim.Viewer))
	expectText(t, "pools", expectFindings(t, diagnose(t, env, harness.CCMOptions{}), "pools",
		"ok Listed", "ok Listed", "ok Linked IP pool public", "fail PoolNotFound subnet pool absent"), "default: default (IPv4)")
}

func TestDoctorFindsNoDefaultPool(t *testing.T) {
	t.Parallel()
	env := harness.New(t)
	project := sim.Must(env.Rack.AddProject(sim.Must(env.Rack.AddSilo("bare")).ID, sim.DefaultProject))
	token := sim.Must(env.Rack.IssueToken(sim.TokenSpec{Project: project.ID, SiloRole: sim.Viewer}))
	env.JoinWith(sim.InstanceSpec{Project: project.ID}, harness.NodeSpec{Name: "a"})
	doctorService(env, "web", 443)

	report := diagnose(t, env, harness.CCMOptions{Env: map[string]string{"OXIDE_TOKEN": token.Secret}})
	expectFindings(t, report, "pools", "warn NoDefaultPool", "ok Listed")
	expectFindings(t, report, "services", "fail NoDefaultPool default/web")
}

func TestDoctorJudgesTheFirewallOfServedServices(t *testing.T) {
	t.Parallel()
	s := emptySite(t, harness.Options{})
	ccm := s.StartCCM(harness.CCMOptions{})
	a := s.Join("a")
	s.CreateService(harness.LoadBalancer("web", 443))
	s.EditService("web", func(service *corev1.Service) {
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	})
	s.SetEndpoints("web", "x", harness.Endpoint{Node: "a"})
	doctorService(s.Env, "routed", 8443, "address-type", "external-subnet")
	s.waitOn("web", a.Instance.Name)
	harness.Eventually(t, "the subnet to be attached", func() error {
		subnets := s.Rack.ExternalSubnets()
		return harness.Unless(len(subnets) == 1 && subnets[0].InstanceID != "", "they are %v", subnets)
	})
	ccm.Terminate()

	report := diagnose(t, s.Env, harness.CCMOptions{})
	expectFindings(t, report, "services", "ok Served default/web", "ok Served default/routed")
	expectFindings(t, report, "migration", "ok NothingToInherit")
	expectText(t, "the rule to add",
		expectFindings(t, report, "firewall", "fail FirewallClosed default/web", "fail FirewallClosed default/routed"), `"ports":["443"]`)

	harness.Must(t, s.Rack.SetFirewallRules("", []sim.FirewallRule{{
		Name: "web", Targets: []sim.Selector{{Type: "subnet", Value: "default"}},
		Filters: sim.FirewallFilter{Ports: []string{"443", "8443"}, Protocols: []sim.Protocol{{Type: "tcp"}}},
	}}))
	s.EditService("routed", func(service *corev1.Service) { service.Spec.LoadBalancerSourceRanges = []string{"100.64.0.0/24"} })
	report = diagnose(t, s.Env, harness.CCMOptions{})
	expectFindings(t, report, "firewall", "ok Admitted default/web", "warn SourceRangesNotEnforced default/routed")
	expectEqual(t, "status", report.Status, "warn")
}

func TestDoctorForetellsAMigration(t *testing.T) {
	t.Parallel()
	s := emptySite(t, harness.Options{})
	join := func(name string) sim.Instance {
		instance := s.CreateInstance(sim.InstanceSpec{Name: name})
		s.Register(harness.NodeSpec{Name: name, ProviderID: instance.ProviderID(), Untainted: true})
		return instance
	}
	// inherited leaves an address and its Services as Oxide's own CCM does.
	inherited := func(name string, holder sim.Instance, services ...*corev1.Service) {
		address := sim.Must(s.Rack.CreateFloatingIP(sim.FloatingIPSpec{
			Name: "kubernetes-default-" + name, Description: "Managed by oxide-cloud-controller-manager.", Instance: holder.ID,
		}))
		for _, service := range services {
			service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
				{IP: address.IP.String(), IPMode: new(corev1.LoadBalancerIPModeProxy)}, {IP: holder.PrivateIP(sim.V4).String()},
			}
			_, err := s.Kube.CoreV1().Services(service.Namespace).UpdateStatus(t.Context(), service, metav1.UpdateOptions{})
			harness.Must(t, err)
		}
	}
	a := join("a")
	join("b")
	inherited("first", a, doctorService(s.Env, "first", 443))
	inherited("second", a, doctorService(s.Env, "second", 443))
	inherited("ssh", a, doctorService(s.Env, "ssh", 22))
	inherited("twin", a, doctorService(s.Env, "twin-1", 81), doctorService(s.Env, "twin-2", 82))
	inherited("away", s.CreateInstance(sim.InstanceSpec{Name: "stranger"}), doctorService(s.Env, "away", 83))
	inherited("other", a, doctorService(s.Env, "other", 84, "floating-ip", "203.0.113.9"))
	inherited("orphan", sim.Instance{})

	options := harness.CCMOptions{Config: "firewall: {manage: true}"}
	report := diagnose(t, s.Env, options)
	expectText(t, "messages", expectFindings(t, report, "migration",
		"ok Inheritable default/first", "warn WouldMove default/second", "fail WouldDetach default/ssh", "warn WouldAllocate default/other",
		"skip Blocked default/twin-1", "skip Blocked default/twin-2", "skip Blocked default/away",
		"warn Unclaimed floating IP kubernetes-default-orphan"),
		"moved to Node b, since default/first has port")
	expectFindings(t, report, "services", "ok Served default/first", "warn Moving default/second",
		"ok Served default/other", "fail PortReserved default/ssh",
		"fail AddressNotInherited default/twin-1", "fail AddressNotInherited default/twin-2", "fail AddressNotInherited default/away")
	// The controller has had no occasion to open these.
	expectFindings(t, report, "firewall",
		"warn FirewallClosed default/first", "warn FirewallClosed default/second", "warn FirewallClosed default/other",
		"skip NoHolder default/ssh", "skip NoHolder default/away", "warn FirewallClosed default/twin-1", "warn FirewallClosed default/twin-2")

	// The controller then does as foretold.
	s.StartCCM(options)
	s.waitOn("first", "a")
	moved := s.waitOn("second", "b")
	expectEqual(t, "the address that moved", moved.Name, "kubernetes-default-second")
	s.WaitServiceEvent("ssh", "PortReserved")
	s.WaitServiceEvent("twin-1", "AddressNotInherited")
}

func TestDoctorJudgesAServiceAlikeWithAndWithoutALeader(t *testing.T) {
	t.Parallel()
	options := harness.CCMOptions{Config: "clusterID: blue"}
	s := newSite(t, options.Config, "a")
	s.whileDown(func() {
		twin, mark := s.CreateInstance(sim.InstanceSpec{Name: "twin"}), "[oxide-ccm/v1 cluster=blue service=default/copied]"
		s.addFloatingIP(sim.FloatingIPSpec{Name: "theirs", Description: mark, Instance: twin.Name})
	})
	s.create("copied", 80)
	s.create("picky", 443, "node-selector=role=edge")
	s.waitCondition("copied", kube.ServingCondition, metav1.ConditionFalse, "ClusterIDShared")
	s.waitCondition("picky", kube.ServingCondition, metav1.ConditionFalse, "NoEligibleNode")
	check := func() {
		t.Helper()
		report := diagnoseLive(t, s.Env, options)
		expectFindings(t, report, "services", "fail ClusterIDShared default/copied", "fail NoEligibleNode default/picky")
		for _, f := range report.Findings {
			if f.Reason == "NoEligibleNode" {
				expectEqual(t, "the remedy", f.Remedy, "Add a Node that suits the Service. Or label a Node to match.")
			}
		}
	}
	check()
	s.whileDown(check)
}

func TestStatusShowsAServiceThatWaitsForItsRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "a")
	address := s.serve("web", 443)
	s.whileDown(func() {
		s.DeleteService("web")
		status := strings.Join(strings.Fields(s.RunStatus(harness.CCMOptions{}).Output), " ")
		expectText(t, "status", status, "default/web deleting "+address.IP+" a")
	})
}
