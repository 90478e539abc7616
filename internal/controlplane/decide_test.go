package controlplane

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/health"
	"github.com/oxideccm/oxide-ccm/internal/node/health/probe"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/inventory"
)

// scene has the control plane Nodes a, b and so on, and their floating IP.
type scene struct {
	Snapshot
	api    oxideapi.Address
	others []oxideapi.Address
}

// answers returns the History after these, oldest first: . passed, x failed, ? alive, _ timed out.
func answers(text string) (history probe.History) {
	meanings := map[rune]probe.Answer{'.': probe.Passed, 'x': probe.Failed, '?': probe.Alive, '_': probe.TimedOut}
	for _, letter := range text {
		history = history.With(meanings[letter], "", 3)
	}
	return history
}

// newScene names each instance as its Node, and gives each API server its answers.
func newScene(holder string, histories ...string) *scene {
	s := &scene{api: oxideapi.Address{Kind: oxideapi.FloatingIP, ID: "api", IP: netip.MustParseAddr("203.0.113.1"), InstanceID: holder}}
	s.Name = s.api.ID
	for i, text := range histories {
		name := string(rune('a' + i))
		s.Nodes = append(s.Nodes, &Node{health.Machine{
			Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{kube.ControlPlaneLabel: ""}}},
			Instance: &inventory.Instance{
				Instance: oxide.Instance{Id: name, RunState: oxide.InstanceStateRunning},
				NICs:     []oxideapi.NIC{{Primary: true, IPs: []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, byte(i + 1)})}}},
			},
			Probes: answers(text),
		}})
	}
	return s
}

func (s *scene) node(name string) *Node { return s.Nodes[name[0]-'a'] }

// serviceIP puts a Service's floating IP on an instance.
func (s *scene) serviceIP(ip, holder string) {
	s.others = append(s.others, oxideapi.Address{
		Kind: oxideapi.FloatingIP, ID: ip, IP: netip.MustParseAddr(ip), InstanceID: holder, Description: serviceMark,
	})
}

const serviceMark = "[oxide-ccm/v1 cluster=ours service=shop/web]"

func (s *scene) decide() Decision {
	var all []*address.Address
	for _, a := range append(s.others, s.api) {
		all = append(all, address.New("ours", a))
	}
	s.Addresses = s.Addresses.With(all)
	return Decide(s.Snapshot)
}

func describe(d Decision) string {
	switch {
	case d.Target != nil:
		return fmt.Sprintf("to %s (%s)", d.Target.Name, d.Reason)
	case d.Warning != nil:
		return d.Warning.Reason.Name
	case d.Up:
		return "up"
	}
	return "stays"
}

func TestDecide(t *testing.T) {
	only := func(*scene) {}
	cordon := func(names ...string) func(*scene) {
		return func(s *scene) {
			for _, name := range names {
				s.node(name).Spec.Unschedulable = true
			}
		}
	}
	stop := func(s *scene) { s.node("a").Instance.RunState = oxide.InstanceStateStopped }
	privateBesidePublicOnB := func(s *scene) { s.api.IP = netip.MustParseAddr("10.1.0.1"); s.serviceIP("203.0.113.9", "b") }
	const down, unmanaged = "ControlPlaneAddressDown", "ControlPlaneAddressUnmanaged"
	for name, c := range map[string]struct {
		holder, histories string
		also              func(*scene)
		want              string
	}{
		"stays on a ready API server, whatever its kubelet says": {"b", "... ...", only, "up"},

		"which an old reading does not call up": {"b", "... ...", func(s *scene) { s.Stale = true }, "stays"},
		"and on one that fails only briefly":    {"a", ".x_ ...", only, "up"},
		"and on one that cannot be checked":     {"a", "??? ...", only, "stays"},
		"leaves one that keeps failing":         {"a", "x_x ...", only, "to b (not_ready)"},
		"and one whose instance stops":          {"a", "... ...", stop, "to b (instance_down)"},
		"or is deleted":                         {"gone", "... ...", func(s *scene) { s.HolderMissing = true }, "to a (instance_down)"},
		"and a machine that was our Node":       {"former", "... ...", func(s *scene) { s.LastHolderID = "former" }, "to a (draining)"},
		"which is no longer probed": {
			"former", "...", func(s *scene) { s.LastHolderID = "former"; cordon("a")(s) }, "to a (draining)",
		},
		"and one that is drained":            {"a", "... ... ...", cordon("a", "b"), "to c (draining)"},
		"unless all are":                     {"a", "... ...", cordon("a", "b"), "up"},
		"a drained one beats a dead one":     {"a", "xxx ...", cordon("b"), "to b (not_ready)"},
		"is attached if it is not":           {"", "xxx ...", only, "to b (drift)"},
		"once the probes have had time":      {"", ".. ..", only, "stays"},
		"never to one that has just failed":  {"a", "xxx x..", only, down},
		"nor to one that cannot be checked":  {"a", "xxx ???", only, down},
		"nor to one of the other family":     {"a", "xxx ...", func(s *scene) { s.api.IP = netip.MustParseAddr("2001:db8::1") }, down},
		"avoids the leader's Node":           {"a", "xxx ... ...", func(s *scene) { s.node("b").RunsLeader = true }, "to c (not_ready)"},
		"and one that Oxide refused":         {"a", "xxx ... ...", func(s *scene) { s.Calls.Refusing = sets.New("b") }, "to c (not_ready)"},
		"and a Service's private address":    {"a", "xxx ... ...", func(s *scene) { s.serviceIP("10.1.0.1", "b") }, "to c (not_ready)"},
		"or, if it is private, a public one": {"a", "xxx ... ...", privateBesidePublicOnB, "to c (not_ready)"},
		"which a drain never goes to":        {"a", "... ...", func(s *scene) { privateBesidePublicOnB(s); cordon("a")(s) }, "up"},
		"is never created":                   {"a", "... ...", func(s *scene) { s.Name = "misspelt" }, unmanaged},
		"is not taken from a stranger":       {"stranger", "... ...", only, unmanaged},
		"is not moved if it has a mark":      {"a", "xxx ...", func(s *scene) { s.api.Description = serviceMark }, unmanaged},
	} {
		s := newScene(c.holder, strings.Fields(c.histories)...)
		c.also(s)
		if got := describe(s.decide()); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCandidatesAreTheControlPlaneAndTheHolder(t *testing.T) {
	s := newScene("b", "", "", "", "", "")
	delete(s.node("b").Labels, kube.ControlPlaneLabel)
	delete(s.node("c").Labels, kube.ControlPlaneLabel)
	// d is another machine than its providerID says, and e is a's new name.
	s.node("d").Instance, s.node("e").Instance = nil, s.node("a").Instance
	s.node("e").Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	var nodes []*corev1.Node
	for _, n := range s.Nodes {
		nodes = append(nodes, n.Node)
	}
	var got []string
	for _, n := range Candidates(nodes, address.New("ours", s.api),
		func(n *corev1.Node) *inventory.Instance { return s.node(n.Name).Instance }) {
		got = append(got, n.Name)
	}
	if !slices.Equal(got, []string{"b", "e"}) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyAnAPIServerThatNeverSaysIsUnchecked(t *testing.T) {
	for history, want := range map[string]bool{"???": true, "??.": false, "xxx": false} {
		if _, got := newScene("", history).node("a").Unchecked(); got != want {
			t.Errorf("after %s: %t", history, got)
		}
	}
}
