package route

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oxideccm/oxide-ccm/e2e/sim"
	"github.com/oxideccm/oxide-ccm/internal/kube"
)

const createRoute, listRoutes = "vpc_router_route_create", "vpc_router_route_list"

func TestRoutesFollowNodesAndSpareOthers(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.addRoute("", "10.244.200.0/24", "by-hand")
		f.addRoute("theirs", "10.244.201.0/24", "far")
		expectOurs := func(ours ...string) {
			f.t.Helper()
			f.expectRoutes(append(ours, "10.244.200.0/24 by-hand", "10.244.201.0/24 far")...)
		}
		f.clusterCIDR = rangeV4 + ", " + rangeV6
		f.join("a", "10.244.1.0/24", "fd00:10:0:1::/64")
		f.start()
		expectOurs("10.244.1.0/24 vm-a", "fd00:10:0:1::/64 vm-a")

		f.t.Log("a lost reply makes no second route, and one that is deleted by hand comes back")
		f.rack.Inject(sim.Fault{Operations: []string{createRoute}, Times: 1, Apply: true, Status: http.StatusGatewayTimeout})
		f.join("b", "10.244.2.0/24")
		f.settle()
		f.must(f.rack.DeleteRoute("pods", f.rack.Routes("pods")[0].ID))
		f.settle()
		expectOurs("10.244.1.0/24 vm-a", "fd00:10:0:1::/64 vm-a", "10.244.2.0/24 vm-b")
		f.expectUnavailable("a", corev1.ConditionFalse)
		f.expectUnavailable("b", corev1.ConditionFalse)

		f.t.Log("a restart writes nothing, and idle passes share a reading")
		f.rack.ResetStats()
		f.client.ClearActions()
		f.start()
		f.expectNoWrites()
		if actions, reads := f.client.Actions(), f.rack.Calls("vpc_router_view"); len(actions) != 2 || reads != 2 {
			f.t.Errorf("the router was read %d times, and Kubernetes got more than a list and a watch: %v", reads, actions)
		}

		f.t.Log("while the controller is down, a goes and b is replaced under its old name and range")
		f.stop()
		f.deleteNode("a")
		f.must(f.rack.SetState("vm-a", sim.Stopped))
		f.deleteNode("b")
		f.joinOn("vm-b2", []string{rangeV4}, "b", "10.244.2.0/24")
		f.start()
		expectOurs("10.244.2.0/24 vm-b2")
	})
}

func TestARouteToAStrangerIsLeftAlone(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.join("a", "10.244.1.0/24")
		f.join("seen", "10.244.2.0/24")
		f.join("unseen", "10.244.3.0/24")
		f.start()
		f.deleteNode("seen")
		f.settle()
		f.expectRoutes("10.244.1.0/24 vm-a", "10.244.3.0/24 vm-unseen")
		f.expectNoWarning("a")

		f.stop()
		f.deleteNode("unseen")
		f.start()
		f.expectRoutes("10.244.1.0/24 vm-a", "10.244.3.0/24 vm-unseen")
		f.expectWarning("a", "RouteToUnknownInstance", "clusterID", "vm-unseen")
		f.expectGauges(0, 0)

		f.must(f.rack.SetState("vm-unseen", sim.Stopped))
		f.settle()
		f.expectRoutes("10.244.1.0/24 vm-a")
	})
}

func TestAStrangerMayBeNewerThanTheInventory(t *testing.T) {
	for name, listsFail := range map[string]bool{"it is read": false, "it cannot be read": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(f *fixture) {
				f.join("a", "10.244.1.0/24")
				f.start()
				if listsFail {
					f.rack.FailOperation("instance_list")
				}
				f.rack.Inject(sim.Fault{Operations: []string{listRoutes}, Times: 1, Before: func(sim.Call) {
					sim.Must(f.rack.CreateInstance(sim.InstanceSpec{Name: "theirs"}))
					f.addRoute("ours", "10.244.9.0/24", "theirs")
				}})
				f.settle()
				f.expectRoutes("10.244.1.0/24 vm-a", "10.244.9.0/24 theirs")
			})
		})
	}
}

func TestRoutesStayOffUntilEachCauseIsFixed(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.must(f.rack.SetCustomRouter("", ""))
		f.join("fit", "10.244.1.0/24")
		f.joinOn("vm-unfit", nil, "unfit", "10.244.2.0/24")
		f.must(f.rack.SetRole(f.rack.Token(), sim.Must(f.rack.AddProject("", "staging")).ID, sim.Collaborator))
		f.clusterCIDR, f.project, f.cfg.Routes.Router = "", "staging", "system"
		for _, step := range []struct {
			cause string
			fix   func()
		}{
			{"--cluster-cidr is not set", func() { f.clusterCIDR = rangeV4 }},
			{"no Node's instance is in the project", func() { f.project = sim.DefaultProject }},
			{"routes.router system is not a custom router", func() { f.cfg.Routes.Router = "late" }},
			{"routes.router late is not a router", func() {}},
		} {
			f.start()
			f.expectWarning("fit", "RoutesOff", step.cause)
			f.expectGauges(1, 0)
			step.fix()
		}
		sim.Must(f.rack.AddRouter("", "late"))
		f.settle()
		f.expectWarning("fit", "RoutesOff", "1 Node(s), such as unfit")
		f.expectWarning("unfit", "TransitIPMissing", "vm-unfit", rangeV4)
		f.expectWarning("fit", "RouterNotAttached", "Subnet default", "router late")
		f.expectGauges(1, 1)
		f.expectNoWrites()

		f.must(f.rack.SetState("vm-unfit", sim.Stopped))
		f.must(f.rack.SetTransitIPs("vm-unfit", sim.Prefixes(rangeV4)))
		f.must(f.rack.SetState("vm-unfit", sim.Running))
		f.settle()
		if routes := f.rack.Routes("late"); len(routes) != 2 {
			f.t.Errorf("the routes are %v", routes)
		}
		f.expectUnavailable("fit", corev1.ConditionFalse)
		f.expectUnavailable("unfit", corev1.ConditionFalse)
		f.expectGauges(0, 0)
	})
}

func TestNoNodeIsMarkedForOxidesFaults(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.join("a", "10.244.1.0/24")
		outage := f.rack.Inject(sim.Fault{Status: http.StatusInternalServerError})
		f.start()
		f.expectWarning("a", "RouteNotCreated", "500")

		f.t.Log("the token may read but not write")
		f.must(f.rack.SetRole(f.rack.Token(), "", sim.LimitedCollaborator))
		outage.Remove()
		f.settle()
		f.expectWarning("a", "RouteNotCreated", "403", "collaborator")
		f.expectGauges(0, 1)
		f.expectUnavailable("a", "")
		f.must(f.rack.SetRole(f.rack.Token(), "", sim.Collaborator))
		f.settle()
		f.expectGauges(0, 0)

		f.t.Log("the role is lost, so everything answers 404")
		f.must(f.rack.SetRole(f.rack.Token(), "", sim.NoRole))
		f.settle()
		f.expectWarning("a", "RoutesOff", "the token cannot see it")
		f.expectRoutes("10.244.1.0/24 vm-a")
		f.expectUnavailable("a", corev1.ConditionFalse)
	})
}

// During each fault, one known Node gets its range, one joins and one leaves.
func TestAFailingEndpointBlocksOnlyWhatDependsOnIt(t *testing.T) {
	const steady, ranged = "10.244.1.0/24 vm-steady", "10.244.2.0/24 vm-ranged"
	const joined, left = "10.244.3.0/24 vm-joined", "10.244.4.0/24 vm-left"
	for operations, test := range map[string]struct{ routes, warned []string }{
		"vpc_router_view":                    {routes: []string{ranged, joined}},
		"vpc_list":                           {routes: []string{ranged, joined}},
		"vpc_subnet_list":                    {routes: []string{ranged, joined}},
		"vpc_subnet_list_network_interfaces": {routes: []string{ranged, joined}},
		"instance_view":                      {routes: []string{ranged, joined}},
		"project_view":                       {routes: []string{ranged, joined}},
		"vpc_router_route_delete":            {routes: []string{ranged, joined, left}},
		"instance_list":                      {[]string{ranged, left}, []string{"joined"}},
		createRoute:                          {nil, []string{"ranged", "joined"}},
		listRoutes:                           {[]string{left}, []string{"ranged", "joined"}},

		"instance_network_interface_list vpc_subnet_list_network_interfaces": {[]string{ranged}, []string{"joined"}},
	} {
		t.Run(operations, func(t *testing.T) {
			inCluster(t, func(f *fixture) {
				f.join("steady", "10.244.1.0/24")
				f.join("ranged")
				f.join("left", "10.244.4.0/24")
				f.start()
				fault := f.rack.Inject(sim.Fault{Operations: strings.Fields(operations), Status: http.StatusInternalServerError})
				f.setPodRange("ranged", "10.244.2.0/24")
				f.join("joined", "10.244.3.0/24")
				f.deleteNode("left")
				f.settle()
				f.expectRoutes(append(test.routes, steady)...)
				for _, name := range test.warned {
					f.expectWarning(name, "RouteNotCreated", strings.Fields(operations)[0])
					f.expectUnavailable(name, "")
				}
				f.expectNoWarning("steady")

				fault.Remove()
				f.settle()
				f.expectRoutes(steady, ranged, joined)
				for _, name := range []string{"steady", "ranged", "joined"} {
					f.expectUnavailable(name, corev1.ConditionFalse)
				}
			})
		})
	}
}

func TestANewLeaderThatCannotReadNICsDoesNotBlameTheRouter(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.join("old", "10.244.1.0/24")
		f.start()
		f.stop()
		f.join("new", "10.244.2.0/24")
		f.rack.FailOperation("instance_network_interface_list")
		f.rack.FailOperation("vpc_subnet_list_network_interfaces")
		f.start()
		f.expectNoWarning("old")
		f.expectWarning("new", "RouteNotCreated", "instance_network_interface_list")
		f.expectRoutes("10.244.1.0/24 vm-old")
	})
}

func TestRoutesStayOnWhenALaterNodeLacksTheRange(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.join("a", "10.244.1.0/24")
		f.start()
		f.stop()
		f.joinOn("vm-late", nil, "late", "10.244.2.0/24")
		f.join("b", "10.244.3.0/24")
		f.start()
		f.expectWarning("late", "TransitIPMissing", "Create instances with the transit_ips "+rangeV4)
		f.expectUnavailable("late", corev1.ConditionTrue)
		f.expectUnavailable("a", corev1.ConditionFalse)
		f.expectUnavailable("b", corev1.ConditionFalse)
		f.expectRoutes("10.244.1.0/24 vm-a", "10.244.3.0/24 vm-b")
		f.expectGauges(0, 1)
	})
}

func TestNoVirtualNodeIsSpared(t *testing.T) {
	inCluster(t, func(f *fixture) {
		virtual := corev1.NodeSpec{ProviderID: "kwok://virtual"}
		f.join("a", "10.244.1.0/24")
		f.register("virtual", &corev1.Node{Spec: virtual})
		f.start()
		f.expectWarning("a", "RoutesOff", "such as virtual")
		f.deleteNode("virtual")
		f.settle()
		f.expectRoutes("10.244.1.0/24 vm-a")

		f.register("later", &corev1.Node{Spec: virtual})
		f.settle()
		f.expectWarning("later", "NodeUnroutable", "no instance of the project")
		f.expectGauges(0, 1)
		f.expectUnavailable("later", "")
		f.setPodRange("later", "10.244.2.0/24")
		f.settle()
		f.expectUnavailable("later", corev1.ConditionTrue)
	})
}

func TestNodesThatChangeDuringAPass(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.join("a", "10.244.1.0/24")
		f.join("b")
		f.start()
		refusal := f.rack.Inject(sim.Fault{Operations: []string{createRoute}, Status: http.StatusForbidden})
		slowRead := f.rack.Inject(sim.Fault{Operations: []string{listRoutes}, Times: 1, Delay: time.Second, Before: func(sim.Call) {
			f.setPodRange("b", "10.244.2.0/24")
		}})
		f.settle()
		f.settle()
		if slowRead.Hits() != 1 || refusal.Hits() < 2 {
			f.t.Errorf("the faults were hit %d and %d times", slowRead.Hits(), refusal.Hits())
		}
		refusal.Remove()
		f.settle()
		f.expectUnavailable("b", corev1.ConditionFalse)

		f.t.Log("a Node that takes another's name does not get that one's condition")
		f.rack.Inject(sim.Fault{Operations: []string{createRoute}, Times: 1, Delay: time.Second, Before: func(sim.Call) {
			f.deleteNode("c")
			f.joinOn("vm-c2", []string{rangeV4}, "c")
		}})
		f.join("c", "10.244.3.0/24")
		f.settle()
		f.expectUnavailable("c", "")
	})
}

func TestRefusalsForSomeNodesHoldUpNoOther(t *testing.T) {
	inCluster(t, func(f *fixture) {
		f.join("old", "10.244.1.0/24")
		f.client.PrependReactor("patch", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return action.(clienttesting.PatchAction).GetName() == "old", nil, errors.New("a webhook refuses")
		})
		f.start()
		f.rack.Inject(sim.Fault{
			Operations: []string{createRoute}, Status: http.StatusBadRequest,
			Match: func(call sim.Call) bool { return strings.Contains(call.Body, "vm-refused") },
		})
		f.join("refused", "10.244.2.0/24")
		f.join("new", "10.244.3.0/24")
		f.settle()
		f.expectUnavailable("new", corev1.ConditionFalse)
		f.deleteNode("old")
		f.join("heir", "10.244.1.0/24")
		f.settle()
		f.expectRoutes("10.244.1.0/24 vm-heir", "10.244.3.0/24 vm-new")
		f.expectUnavailable("heir", corev1.ConditionFalse)
		f.expectWarning("refused", "RouteNotCreated")
		f.expectUnavailable("refused", "")
	})
}

func TestARefusalOfEveryRouteCostsFewCallsAndEvents(t *testing.T) {
	inCluster(t, func(f *fixture) {
		const nodes = 100
		for i := range nodes {
			f.join(fmt.Sprint("w", i), fmt.Sprintf("10.244.%d.0/24", i))
		}
		refusal := f.rack.Inject(sim.Fault{Operations: []string{createRoute}, Status: http.StatusForbidden})
		f.start()
		before := refusal.Hits()
		time.Sleep(period)
		synctest.Wait()
		if calls := refusal.Hits() - before; calls == 0 || calls >= 2*workers {
			f.t.Errorf("a pass made %d calls", calls)
		}
		for i := range nodes {
			if events := f.events.of(fmt.Sprint("w", i)); len(events) != 1 || !strings.Contains(events[0], "403") {
				f.t.Fatalf("w%d has the events %q", i, events)
			}
		}
		f.expectGauges(0, nodes)
	})
}

func TestAnUnroutableNodeTakesPodsOnceItIsIgnored(t *testing.T) {
	inCluster(t, func(f *fixture) {
		expect := func(want corev1.ConditionStatus) {
			f.t.Helper()
			f.settle()
			if got := kube.Condition(f.node("edge"), corev1.NodeNetworkUnavailable); got.Status != want {
				f.t.Errorf("NetworkUnavailable is %+v, want %s", got, want)
			}
		}
		f.cfg.Nodes.Ignore = sim.Must(labels.Parse("edge"))
		f.join("a", "10.244.1.0/24")
		f.start()
		f.register("edge", &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "metal://1", PodCIDRs: []string{"10.244.9.0/24"}}})
		expect(corev1.ConditionTrue)

		node := f.node("edge")
		node.Labels = map[string]string{"edge": "true"}
		sim.Must(f.client.CoreV1().Nodes().Update(f.t.Context(), node, metav1.UpdateOptions{}))
		expect(corev1.ConditionFalse)
	})
}
