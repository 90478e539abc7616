package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
)

var now = time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)

func tcp(numbers ...int32) port.Set {
	var ports []port.Port
	for _, number := range numbers {
		ports = append(ports, port.New(corev1.ProtocolTCP, number))
	}
	return port.NewSet(ports...)
}

func udp(number int32) port.Set { return port.Set{port.New(corev1.ProtocolUDP, number)} }

func node(name string, edits ...func(*Node)) Node {
	n := Node{Name: name, Families: oxideapi.IPv4, NATRoom: 32, RoutedRoom: 32}
	for _, edit := range edits {
		edit(&n)
	}
	return n
}

func fault(reason Reason) func(*Node) { return func(n *Node) { n.Fault = reason } }

// slot has a public IPv4 floating IP, and is served on the holder unless that is "". Its namespace is its own.
func slot(owner, holder string, ports port.Set, edits ...func(*Slot)) Slot {
	s := Slot{
		Owner: owner, Namespace: owner, Family: oxideapi.IPv4, NAT: true, Public: true, Ports: ports,
		On: holder, Dark: holder == "", Published: holder != "", Shown: holder != "",
	}
	if holder != "" {
		s.Attached, s.Listed = []string{holder}, map[string]port.Set{holder: ports}
	}
	for _, edit := range edits {
		edit(&s)
	}
	s.ReservedPort = s.Ports.Common(tcp(22))
	return s
}

func routed(s *Slot) { s.NAT, s.Public, s.Listed = false, false, nil }

func dark(s *Slot) { s.Dark = true }

func detached(s *Slot) { s.On, s.Attached, s.Dark = "", nil, true }

func unallocatedSlot(s *Slot) { s.Unallocated, s.Public = true, false }

func ipv6(s *Slot) { s.Family = oxideapi.IPv6 }

func dualStack(n *Node) { n.Families = oxideapi.BothFamilies }

func onlyEdge(s *Slot) {
	s.Selectors = []labels.Selector{labels.SelectorFromSet(labels.Set{"edge": "yes"})}
}

func edge(n *Node) { n.Labels = labels.Set{"edge": "yes"} }

// newest is preferred to other Nodes, if all else is equal.
func newest(n *Node) { n.AvailableSince = now }

func summary(d Decision) string {
	text := fmt.Sprintf("%s/%s", d.Node, d.Reason)
	if d.NoBetterNode {
		text += " no better"
	}
	if d.AwaitsRoom {
		text += " awaits room"
	}
	if len(d.WithdrawFrom) > 0 {
		text += fmt.Sprint(" withdrawn", d.WithdrawFrom)
	}
	return text
}

func TestPlace(t *testing.T) {
	editedTo := func(ports ...int32) func(*Slot) { return func(s *Slot) { s.Ports = tcp(ports...) } }
	inherited := func(s *Slot) { s.Listed = map[string]port.Set{s.On: nil} }
	placements{
		"a taken port leaves a Service waiting": {
			[]Node{node("a")}, []Slot{slot("1", "", tcp(443)), slot("2", "", tcp(443)), slot("3", "", udp(443))},
			[]string{"a/", "/ no better", "a/"}},
		"a new address goes to the emptier Node": {
			[]Node{node("a"), node("b")}, []Slot{slot("1", "a", tcp(1)), slot("2", "a", tcp(2)), slot("3", "", tcp(3))},
			[]string{"a/", "a/", "b/"}},
		"the Service that had a port keeps it against an older one's edit": {
			[]Node{node("a"), node("b")}, []Slot{slot("1", "a", tcp(80), editedTo(80, 81)), slot("2", "a", tcp(81), editedTo(81, 82))},
			[]string{"b/port_conflict withdrawn[a]", "a/"}},
		"of two that swap ports, one stays": {
			[]Node{node("a")}, []Slot{slot("1", "a", tcp(80), editedTo(80, 81)), slot("2", "a", tcp(81), editedTo(80, 81))},
			[]string{"a/", "/port_conflict no better withdrawn[a]"}},
		"of inherited Services on one port, the older stays": {
			[]Node{node("a"), node("b")}, []Slot{slot("1", "a", tcp(443), inherited), slot("2", "a", tcp(443), inherited)},
			[]string{"a/", "b/port_conflict withdrawn[a]"}},
		"a reserved port is withdrawn": {
			[]Node{node("a"), node("b")}, []Slot{slot("1", "a", tcp(80), editedTo(22))},
			[]string{"/port_reserved no better withdrawn[a]"}},
		"routed addresses share any port": {
			[]Node{node("a")}, []Slot{slot("1", "", tcp(22, 443), routed), slot("2", "", tcp(22, 443), routed), slot("3", "", tcp(443))},
			[]string{"a/", "a/", "a/"}},
		"a dead holder keeps its address when all are dead": {
			[]Node{node("a", fault(NotReady)), node("b", fault(NotReady))}, []Slot{slot("1", "a", tcp(1))},
			[]string{"a/not_ready no better"}},
		"a draining Node beats a dead one but not another draining one": {
			[]Node{node("a", fault(InstanceDown)), node("b", fault(Draining)), node("c", fault(Draining), func(n *Node) { n.NATRoom = 0 })},
			[]Slot{slot("1", "a", tcp(1)), slot("2", "c", tcp(2))},
			[]string{"b/instance_down", "c/draining no better"}},
		"a failover gets the last port before an older Service that never had it": {
			[]Node{node("a", fault(ProbeFailed)), node("b")}, []Slot{slot("1", "", tcp(443)), slot("2", "a", tcp(443))},
			[]string{"/ no better", "b/probe_failed"}},
		"nothing is detached for a Node in transition or in attach back-off": {
			[]Node{node("a", fault(Draining)), node("b", func(n *Node) { n.InTransition = true }),
				node("c", func(n *Node) { n.AttachBackoff = true })},
			[]Slot{slot("1", "a", tcp(1)), slot("2", "", tcp(1))},
			[]string{"a/draining no better", "c/"}},
		"a Node in attach back-off is worth a try when the holder is dead": {
			[]Node{node("a", fault(NotReady)), node("b", func(n *Node) { n.AttachBackoff = true })}, []Slot{slot("1", "a", tcp(1))},
			[]string{"b/not_ready"}},
		"only a holder that is down is left for a Node whose Lease is overdue": {
			[]Node{node("a", fault(NotReady)), node("b", fault(InstanceDown)), node("c", func(n *Node) { n.LeaseLate = true })},
			[]Slot{slot("1", "a", tcp(1)), slot("2", "b", tcp(2))},
			[]string{"a/not_ready no better", "c/instance_down"}},
		"an address that its target refused returns to an unfit holder": {
			[]Node{node("a", fault(Excluded)), node("b", func(n *Node) { n.AttachBackoff = true })},
			[]Slot{slot("1", "", tcp(1), func(s *Slot) { s.MovingFrom = "a" }), slot("2", "", tcp(2))},
			[]string{"a/excluded no better", "b/"}},
		"family, selector and endpoints each narrow the choice": {
			[]Node{node("a"), node("b", dualStack), node("c", edge), node("d")},
			[]Slot{
				slot("1", "", tcp(1), ipv6),
				slot("2", "a", tcp(2), onlyEdge),
				slot("3", "a", tcp(3), func(s *Slot) { s.Endpoints = sets.New("d") }),
				slot("4", "a", tcp(4), func(s *Slot) { s.Endpoints = sets.New[string]() }),
			},
			[]string{"b/", "c/selector", "d/no_endpoint", "a/no_endpoint no better"}},
		"an address moved or detached by hand goes back": {
			[]Node{node("a"), node("b")},
			[]Slot{
				slot("1", "a", tcp(1), func(s *Slot) { s.Attached, s.On = []string{"b"}, "b" }),
				slot("2", "a", tcp(2), detached),
			},
			[]string{"a/drift", "a/drift"}},
		"a Node with a NoSchedule taint comes last": {
			[]Node{node("a"), node("gpu", newest, func(n *Node) { n.Tainted = true })},
			[]Slot{slot("1", "a", tcp(1)), slot("2", "", tcp(2)), slot("3", "", tcp(1))},
			[]string{"a/", "a/", "gpu/"}},
		"a Slot that is leaving keeps its ports, and wants no Node": {
			[]Node{node("a")}, []Slot{slot("1", "", tcp(443)), slot("2", "a", tcp(443), func(s *Slot) { s.Leaving = true })},
			[]string{"/ no better", "/"}},
		"an address comes before a Slot with none, and that before one whose allocation fails": {
			[]Node{node("a", newest), node("b")},
			[]Slot{
				slot("1", "", tcp(443), unallocatedSlot, func(s *Slot) { s.Failing = true }), slot("2", "", tcp(443), unallocatedSlot),
				slot("3", "", tcp(443), unallocatedSlot), slot("4", "", tcp(443)),
			},
			[]string{"/ no better", "b/", "/ no better", "a/"}},
		"a move under way has its port and room": {
			[]Node{node("a", fault(NotReady)), node("b", func(n *Node) { n.NATRoom = 1 })},
			[]Slot{slot("1", "", tcp(1)), slot("2", "a", tcp(2), func(s *Slot) { s.MovingTo = "b" })},
			[]string{"/ no better", "b/"}},
		"a shared address moves to where a waiting member's port is free": {
			[]Node{node("a"), node("b")}, []Slot{slot("1", "a", tcp(1)), slot("2", "a", tcp(2), func(s *Slot) { s.WaitingPorts = tcp(1) })},
			[]string{"a/", "b/port_conflict"}},
	}.check(t)
}

// placements maps what a rule says to an example of it.
type placements map[string]struct {
	nodes []Node
	slots []Slot
	// want has a summary of each Decision.
	want []string
}

func (table placements) check(t *testing.T) {
	for name, test := range table {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, decision := range Place(test.nodes, test.slots, now) {
				got = append(got, summary(decision))
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestAWinnerWaitsUntilTheLoserHasLetGo(t *testing.T) {
	winner := slot("1", "a", tcp(80), func(s *Slot) { s.Ports = tcp(80, 81) })
	for name, test := range map[string]struct {
		loser Slot
		want  bool
	}{
		"under way":     {slot("2", "", tcp(81), func(s *Slot) { s.MovingTo = "a" }), true},
		"still listed":  {slot("2", "a", tcp(81), func(s *Slot) { s.Ports = tcp(80, 81) }), true},
		"only attached": {slot("2", "a", tcp(81), func(s *Slot) { s.Listed = nil }), false},
	} {
		if d := Place([]Node{node("a")}, []Slot{winner, test.loser}, now)[0]; d.Node != "a" || d.WaitForWithdrawal != test.want {
			t.Errorf("with the loser %s, the winner gets %+v", name, d)
		}
	}
}

func TestSiblings(t *testing.T) {
	index := func(i int) func(*Slot) { return func(s *Slot) { s.Index = i } }
	sled := func(name string) func(*Node) { return func(n *Node) { n.Sled = name } }
	unlisted := func(s *Slot) { s.Listed = nil }
	two := []Node{node("a", newest), node("b")}
	placements{
		"each has a Node of its own, for subnets too": {
			two, []Slot{slot("1", "", nil, routed), slot("1", "", nil, routed, index(1)), slot("1", "", nil, routed, index(2))},
			[]string{"a/", "b/", "/ no better"}},
		"even in a failover": {
			[]Node{node("a"), node("b", fault(InstanceDown))}, []Slot{slot("1", "b", tcp(443), dark), slot("1", "a", tcp(443), index(1))},
			[]string{"b/instance_down no better", "a/"}},
		"of two on one Node the later moves, and neither is withdrawn": {
			two, []Slot{slot("1", "a", tcp(443), index(1)), slot("1", "a", tcp(443), unlisted)}, []string{"b/sibling", "a/"}},
		"one that is leaving is in no sibling's way": {
			two[:1], []Slot{slot("1", "", tcp(443)), slot("1", "a", tcp(443), index(1), func(s *Slot) { s.Leaving = true })},
			[]string{"a/", "/"}},
		"another sled beats an emptier Node": {
			[]Node{node("a", sled("1")), node("b", sled("1")), node("c", sled("2"))},
			[]Slot{slot("1", "a", tcp(443)), slot("1", "", tcp(443), index(1)), slot("2", "c", tcp(1)), slot("3", "c", tcp(2))},
			[]string{"a/", "c/", "c/", "c/"}},
		"one sled will do, with no complaint": {
			[]Node{node("a", sled("1")), node("b", sled("1")), node("c", sled("1"))},
			[]Slot{slot("1", "a", tcp(443)), slot("1", "b", tcp(443), index(1)), slot("1", "", tcp(443), index(2))},
			[]string{"a/", "b/", "c/"}},
		"until there is another": {
			[]Node{node("a", sled("1")), node("b", sled("1")), node("c", sled("2"))},
			[]Slot{slot("1", "a", tcp(443)), slot("1", "b", tcp(443), index(1))}, []string{"a/", "c/shared_sled"}},
		"the two families go to one Node that has both": {
			[]Node{node("a", newest), node("b", dualStack), node("c", dualStack)},
			[]Slot{slot("1", "", tcp(443)), slot("1", "", tcp(443), ipv6), slot("2", "b", tcp(1))}, []string{"c/", "c/", "b/"}},
		"but each fails over by itself": {
			[]Node{node("a", dualStack, fault(NotReady)), node("b")},
			[]Slot{slot("1", "a", tcp(443)), slot("1", "a", tcp(443), ipv6)}, []string{"b/not_ready", "a/not_ready no better"}},
	}.check(t)
}

func runs(name string) func(*Node) {
	return func(n *Node) {
		n.PortUsers = []PortUser{{Name: name, DaemonSet: strings.HasPrefix(name, "DaemonSet"), Families: oxideapi.BothFamilies, Ports: udp(53)}}
	}
}

func ephemeral(n *Node) { n.OtherIPs = []OtherIP{{Family: oxideapi.IPv4}} }

func TestWhatTheHolderHadTooBlocksNoMove(t *testing.T) {
	dns, down := runs("DaemonSet kube-system/dns"), fault(InstanceDown)
	served, db := []Slot{slot("1", "a", udp(53))}, slot("db", "a", tcp(5432), private)
	placements{
		"one DaemonSet's port":       {[]Node{node("a", dns, down), node("b", dns)}, served, []string{"b/instance_down"}},
		"in a drain too":             {[]Node{node("a", dns, fault(Draining)), node("b", dns)}, served, []string{"b/draining"}},
		"but it causes none":         {[]Node{node("a", dns), node("b", dns)}, served, []string{"a/port_conflict no better"}},
		"a Node without it is first": {[]Node{node("a", dns, down), node("b", dns, newest), node("c")}, served, []string{"c/instance_down"}},
		"another pod's port does":    {[]Node{node("a", dns, down), node("b", runs("pod x/y"))}, served, []string{"a/instance_down no better"}},
		"a detached address returns": {[]Node{node("a", dns)}, []Slot{slot("1", "a", udp(53), detached)}, []string{"a/port_conflict"}},
		"a new one waits":            {[]Node{node("a", dns)}, []Slot{slot("1", "", udp(53))}, []string{"/ no better"}},
		"ephemeral IPs":              {[]Node{node("a", ephemeral, down), node("b", ephemeral)}, []Slot{db}, []string{"b/instance_down"}},
		"but only if the holder had one": {
			[]Node{node("a", down), node("b", ephemeral)}, []Slot{db}, []string{"a/instance_down no better"}},
		"and not a target that was only listed": {
			[]Node{node("a", ephemeral)}, []Slot{slot("db", "a", tcp(5432), private, detached)}, []string{"/private_beside_public no better"}},
		"two that were mixed fail over together": {
			[]Node{node("a", down), node("b")}, []Slot{db, slot("web", "a", tcp(443))}, []string{"b/instance_down", "b/instance_down"}},
		"a public address joins a private one that is exposed anyway": {
			[]Node{node("a", ephemeral), node("b", ephemeral, fault(Draining))}, []Slot{db, slot("web", "b", tcp(443))},
			[]string{"a/private_beside_public no better", "a/draining"}},
		"though a Service's new address does not": {
			[]Node{node("a", ephemeral)}, []Slot{db, slot("web", "", tcp(443), func(s *Slot) { s.Published = true })},
			[]string{"a/private_beside_public no better", "/ no better"}},
		"and none exposes another": {
			[]Node{node("a", down), node("b")}, []Slot{slot("web", "a", tcp(443)), db, slot("safe", "b", tcp(5432), private)},
			[]string{"a/instance_down no better", "a/instance_down no better", "b/"}},
	}.check(t)
}

func TestStandby(t *testing.T) {
	web := slot("web", "a", tcp(443))
	for name, test := range map[string]struct {
		other Node
		slots []Slot
		want  bool
	}{
		"a free Node":               {node("b"), []Slot{web}, true},
		"a draining one":            {node("b", fault(Draining)), []Slot{web}, true},
		"one without the Local pod": {node("b"), []Slot{slot("web", "a", tcp(443), local("a"))}, true},
		"an excluded one":           {node("b", fault(Excluded)), []Slot{web}, false},
		"one with the port taken":   {node("b"), []Slot{web, slot("blog", "b", tcp(443))}, false},
		"one with a private IP":     {node("b"), []Slot{web, slot("db", "b", tcp(1), private)}, false},
		"one that only a failing Slot wants": {
			node("b"), []Slot{web, slot("new", "", tcp(443), unallocatedSlot, func(s *Slot) { s.Failing = true })}, true},
	} {
		if got := Place([]Node{node("a"), test.other}, test.slots, now)[0].Standby; got != test.want {
			t.Errorf("with %s, Standby is %t", name, got)
		}
	}
}

func TestWarningsCountEachCauseAndGiveItsRemedy(t *testing.T) {
	const subnet = " Or use an external subnet: set oxide.computer/subnet-pool in place of any other choice of type, pool or address."
	nine, taken := []Node(nil), []Slot{slot("new/web", "", tcp(443))}
	for i, owner := range []string{"", "", "", "db/a", "db/b", "db/c", "db/d", "shop/web", "blog/web"} {
		nine = append(nine, node(fmt.Sprint(i)))
		switch {
		case owner == "":
			nine[i].Fault = Excluded
		case strings.HasPrefix(owner, "db/"):
			taken = append(taken, slot(owner, fmt.Sprint(i), tcp(5432), private))
		default:
			taken = append(taken, slot(owner, fmt.Sprint(i), tcp(443)))
		}
	}
	for name, test := range map[string]struct {
		nodes []Node
		slots []Slot
		want  string
	}{
		"several causes": {nine, taken, "PortConflict: The address has no holder. 0 of 9 Nodes can take it: " +
			"3 are excluded from load balancers, " +
			"2 have TCP/443 (blog/web, shop/web), 4 hold a private address (db/a, db/b, db/c and more). Add a Node that has the port free. " +
			"Or remove a Node's label node.kubernetes.io/exclude-from-external-load-balancers. Or change the port. " +
			"Or accept the exposure with loadBalancer.mixPrivateAndPublic." + subnet},
		"a DaemonSet": {[]Node{node("a", runs("DaemonSet kube-system/dns"))}, []Slot{slot("1", "", udp(53))},
			"PortConflict: The address has no holder. 0 of 1 Node can take it: 1 has UDP/53 (DaemonSet kube-system/dns). " +
				"Add a Node that has the port free. Or list the DaemonSet in loadBalancer.ignoreHostPortsOf, " +
				"if it does not listen on its Node's own address. Or change the port." + subnet},
		"a dead holder": {[]Node{node("a", edge, fault(NotReady)), node("b"), node("c")}, []Slot{slot("1", "a", tcp(1), onlyEdge)},
			"HolderUnfit: The address stays on Node a although it is not Ready. 0 of 2 other Nodes can take it: 2 do not match the node " +
				"selector (edge=yes). Bring back the holder, or the Service's pod on it. Or add a Node that suits the Service. " +
				"Or label a Node to match."},
		"no pod, where one would not help": {[]Node{node("a")}, []Slot{slot("1", "", tcp(1), local(), onlyEdge)},
			"NoEligibleNode: The address has no holder. 0 of 1 Node can take it: 1 does not match the node selector (edge=yes). " +
				"Add a Node that suits the Service. Or label a Node to match."},
		"no Node": {nil, []Slot{slot("1", "", tcp(1))},
			"NoEligibleNode: The address has no holder. There is no Node on Oxide. Add a Node that suits the Service."},
	} {
		slices.Reverse(test.slots)
		decisions := Place(test.nodes, test.slots, now)
		if warning, warns := decisions[len(decisions)-1].Warning(); !warns {
			t.Errorf("%s: there is no Warning", name)
		} else if got := warning.Reason.Name + ": " + warning.Message(); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

// BenchmarkPlace has 2,000 Slots on 500 Nodes. With one port for all, 1,500 wait and none has a standby.
func BenchmarkPlace(b *testing.B) {
	var nodes []Node
	for i := range 500 {
		nodes = append(nodes, node(fmt.Sprint("node-", i)))
	}
	for name, describe := range map[string]func(i int) (holder string, port int){
		"served":   func(i int) (string, int) { return nodes[i%500].Name, 1000 + i },
		"crowded":  func(i int) (string, int) { return nodes[i%500].Name, 1000 + i/500 },
		"new":      func(i int) (string, int) { return "", 1000 + i },
		"one port": func(int) (string, int) { return "", 443 },
	} {
		var slots []Slot
		for i := range 2000 {
			holder, port := describe(i)
			slots = append(slots, slot(fmt.Sprint(i), holder, tcp(int32(port))))
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Place(nodes, slots, now)
			}
		})
	}
}
