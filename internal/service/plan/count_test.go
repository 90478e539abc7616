package plan

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

func webMarkAt(index int) string { return marked(fmt.Sprint("service=shop/web index=", index)) }

// spread adds the Service web, with an address on each of the holders.
func (s *scene) spread(holders ...string) *corev1.Service {
	web, _ := s.served("web", 443, holders[0], fmt.Sprint("address-count=", len(holders)))
	for index := 1; index < len(holders); index++ {
		entries := web.Status.LoadBalancer.Ingress
		s.publish(web, s.floatingIP(webMarkAt(index), holders[index]), holders[index])
		added := web.Status.LoadBalancer.Ingress
		web.Status.LoadBalancer.Ingress = append(slices.Insert(entries, index, added[0]), added[1])
	}
	return web
}

// newSpreadLoop has the Nodes a to e, and web's three addresses on a, b and c.
func newSpreadLoop(t *testing.T) *loop {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	l.nodes("c", "d", "e")
	l.spread("a", "b", "c")
	return l
}

func TestAddressCount(t *testing.T) {
	onTwo := func(change func(*scene, *corev1.Service)) func(*scene) {
		return func(s *scene) { change(s, s.spread("a", "b")) }
	}
	asks := func(annotations ...string) func(*scene) {
		return onTwo(func(_ *scene, web *corev1.Service) { annotate(web, annotations...) })
	}
	kept := []string{"web is degraded, InvalidRequest"}
	decisions{
		"each address of a new Service has its index, but for the first": {
			func(s *scene) { s.service("web", 443, "address-count=2") },
			[]string{"allocate floating-ip v4: " + webMark, "allocate floating-ip v4: " + webMarkAt(1), "web is pending"}},
		"all working is served": {asks(), []string{"web is served"}},
		"raising it disturbs no address": {
			func(s *scene) { s.served("web", 443, "a", "address-count= 2 ") },
			[]string{"allocate floating-ip v4: " + webMarkAt(1), "web is degraded"}},
		"none is allocated that no Node could take": {asks("address-count=3"), []string{"web is degraded, NoEligibleNode"}},
		"each is on a Node of its own, as a subnet too": {
			func(s *scene) {
				s.served("web", 443, "a", asSubnet, "address-count=2")
				s.floatingIP(webMarkAt(1), "").Kind = oxideapi.ExternalSubnet
			},
			[]string{"move web: attach 203.0.113.2 to b, status [203.0.113.1 203.0.113.2]", "web is degraded"}},
		"lowering it takes the last out of the status": {
			asks("address-count=1"), []string{"status web [203.0.113.1 a]", "web is served"}},
		"one that no status was seen to show is then an orphan": {
			func(s *scene) { s.served("web", 443, "a"); s.floatingIP(webMarkAt(1), "b") },
			[]string{"release 203.0.113.2 as an orphan", "web is served"}},
		"a retained one returns when it is raised again": {
			func(s *scene) {
				s.served("web", 443, "a", "address-count=2")
				s.floatingIP(retainedFor("service=shop/web index=1"), "")
			},
			[]string{"mark 203.0.113.2: " + webMarkAt(1), "web is degraded"}},
		"naming them changes nothing": {asks("floating-ip=203.0.113.1, 203.0.113.2"), []string{"web is served"}},
		"naming them in another order moves none": {
			asks("floating-ip=203.0.113.2,203.0.113.1"),
			[]string{"mark 203.0.113.2: " + webMark, "mark 203.0.113.1: " + webMarkAt(1), "status web [203.0.113.2 203.0.113.1 b a]",
				"web is served"}},
		"one that is deleted by hand is asked for again, and stays in the status": {
			onTwo(func(s *scene, _ *corev1.Service) { s.addresses = s.addresses[:1] }),
			[]string{"allocate floating-ip v4, trying 203.0.113.2: " + webMarkAt(1), "web is degraded"}},
		"and so are two": {
			onTwo(func(s *scene, _ *corev1.Service) { s.addresses = nil }),
			[]string{"allocate floating-ip v4, trying 203.0.113.1: " + webMark, "allocate floating-ip v4, trying 203.0.113.2: " + webMarkAt(1),
				"web is down"}},
		"one that lost its mark is left alone": {
			onTwo(func(s *scene, _ *corev1.Service) { s.addresses[1].Description = "Tidied up" }),
			[]string{"web is degraded, AddressNotInherited"}},
		"another cluster with our clusterID gets no sibling for its address": {
			func(s *scene) { s.service("web", 443, "address-count=2"); s.floatingIP(webMark, foreignInstance) },
			[]string{"web is pending, ClusterIDShared"}},
		"sharers have one whatever they ask, and nobody joins a request that cannot be compared": {
			func(s *scene) {
				_, web, _ := s.sharers("a")
				annotate(web, "address-count=3")
				s.served("new", 80, "b", "shared-ip=front")
			},
			[]string{"dns is served", "web is degraded, InvalidRequest", "new is degraded, SharedIPConflict"}},
		"some working is degraded": {
			onTwo(func(s *scene, _ *corev1.Service) { s.node("b").notReady() }), []string{"web is degraded, HolderUnfit"}},
		"none is down": {
			onTwo(func(s *scene, _ *corev1.Service) { s.node("a").notReady(); s.node("b").notReady() }),
			[]string{"web is down, HolderUnfit, HolderUnfit"}},
		"a count of 0 keeps them all":   {asks("address-count=0"), kept},
		"so does one above the limit":   {asks("address-count=17"), kept},
		"and one that is no number":     {asks("address-count=two"), kept},
		"and shared-ip":                 {asks("shared-ip=front"), kept},
		"and a list of too few IPs":     {asks("floating-ip=203.0.113.1"), kept},
		"and a list of too few names":   {asks("floating-ip-name=ip-1"), kept},
		"and a misspelt key":            {asks("address-count=", "address-cuont=2"), []string{"web is degraded, UnknownAnnotation"}},
		"which keeps the marks as well": {asks("address-count=x", "floating-ip-retain=true"), kept},
	}.check(t)
}

func TestLoweringTheCountDeletesWhatTheStatusShowed(t *testing.T) {
	l := newSpreadLoop(t)
	annotate(l.services[0], "address-count=1")
	l.pass(0, "status web [203.0.113.1 a]", "web is served")
	l.succeed()
	l.pass(0, "release 203.0.113.2", "release 203.0.113.3", "web is served")
}

func TestADarkAddressLeavesTheStatusAndReturns(t *testing.T) {
	l := newSpreadLoop(t)
	l.node("e").cordon()
	l.node("b").instance.RunState = oxide.InstanceStateFailed
	l.pass(0, "move web: detach 203.0.113.2 from b, attach 203.0.113.2 to d, status [203.0.113.1 203.0.113.2 203.0.113.3 a d c]",
		"web is degraded")
	t.Log("a detach that hangs does not keep it there")
	l.pass(darkGrace-time.Millisecond, "web is degraded")
	l.expectWakeAfter(time.Millisecond)
	write := l.pass(time.Millisecond, "announce web on d", "web is degraded").Actions[0].(WriteService)
	if got := l.describeStatus(*write.Ingress); got != "[203.0.113.1 203.0.113.3 a b d c]" {
		t.Errorf("the status is %s", got)
	}
	l.succeed()
	l.end(MoveJob, address.StuckError{Warning: reasons.StuckOnFailedInstance.Warningf("It has failed"), InstanceID: l.instanceID("b")})
	l.pass(0, "status web [203.0.113.1 203.0.113.3 a b c]", "web is degraded, AddressStuck")
	l.succeed()

	t.Log("a new leader keeps it, even under a request that it does not understand")
	l.last.Memory, l.jobs = Memory{}, map[JobKey]Job{}
	l.node("d").notReady()
	l.node("e").notReady()
	annotate(l.services[0], "address-count=3x")
	l.pass(time.Hour, "web is degraded, InvalidRequest, HolderUnfit")
	annotate(l.services[0], "address-count=3")
	l.node("b").instance.RunState = oxide.InstanceStateRunning
	l.pass(0, "status web [203.0.113.1 203.0.113.2 203.0.113.3 a b c]", "web is degraded")
	l.succeed()
	l.pass(0, "web is served")
}

func TestWhatNeverLeavesTheStatus(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(*machine)
		nodes []string
		want  string
	}{
		"an address on a Node that is merely NotReady": {(*machine).notReady, []string{"c", "d", "e"}, "web is degraded, HolderUnfit"},
		"the last ones": {
			inState(oxide.InstanceStateStopped), []string{"a", "b", "c", "d", "e"}, "web is down, HolderUnfit, HolderUnfit, HolderUnfit"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newSpreadLoop(t)
			for _, node := range c.nodes {
				c.fault(l.node(node))
			}
			l.pass(0, c.want)
			l.pass(time.Hour, c.want)
		})
	}
}

func TestSiblingsMakePlannedMovesOneAtATime(t *testing.T) {
	l := newSpreadLoop(t)
	l.node("a").cordon()
	l.node("b").cordon()
	moves := func(after time.Duration) (count int) {
		l.now = l.now.Add(after)
		l.last = Plan(l.snapshotWithJobs(), l.last.Memory, l.now)
		for _, action := range l.last.Actions {
			if move, is := action.(Move); is {
				l.jobs[move.Job()] = Job{}.Start(move)
				count++
			}
		}
		return count
	}
	l.pass(0, "announce web on d and e", "web is degraded")
	l.succeed()
	if first, due, meanwhile := moves(0), moves(proxySyncTime), moves(time.Second); first != 0 || due != 1 || meanwhile != 0 {
		t.Fatalf("%d moves start before the pause, %d after it, and %d while that one runs", first, due, meanwhile)
	}
	t.Log("one that cannot move holds up no other")
	l.end(MoveJob, errors.New("503"))
	if count := moves(0); count != 1 || l.last.Actions[0].(Move).Slot.Index != 1 {
		t.Errorf("then the actions are %v", l.last.Actions)
	}
}

func TestAFailoverWaitsForOneStatusOnly(t *testing.T) {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	dns, _, shared := l.sharers("a")
	l.node("a").instance.RunState = oxide.InstanceStateStopped
	kinds := func() (kinds []JobKind) {
		for _, action := range Plan(l.snapshotWithJobs(), Memory{}, noon).Actions {
			kinds = append(kinds, action.Job().Kind)
		}
		return kinds
	}
	if got := kinds(); !slices.Equal(got, []JobKind{StatusJob, StatusJob}) {
		t.Errorf("while no status lists the target, the jobs are %v", got)
	}
	l.publish(dns, shared, "a", "b")
	if got := kinds(); !slices.Equal(got, []JobKind{MoveJob, StatusJob}) {
		t.Errorf("once one does, the jobs are %v", got)
	}
}

func TestALostIPv6AddressThatCannotBeMadeAgainHoldsUpNoOtherService(t *testing.T) {
	l := newLoop(t)
	l.node("a").addIPv6()
	web := l.services[0]
	preferDualStack(web)
	web.Status.LoadBalancer.Ingress = slices.Insert(web.Status.LoadBalancer.Ingress, 1, corev1.LoadBalancerIngress{IP: "2001:db8::9"})
	l.service("new", 80)
	l.pass(0, "allocate floating-ip v6, trying 2001:db8::9: "+webMark, "web is degraded", "new is pending")
	l.end(AcquireJob, errors.Join(StepFailed("allocate", errors.New("500")), ErrLostIPMayBeFree))
	l.pass(0, "allocate floating-ip v4: "+marked("service=shop/new"), "web is degraded", "new is pending")
}

func TestALowerCountKeepsTheLastAddressThatWorks(t *testing.T) {
	l := newLoop(t)
	l.publish(l.services[0], l.floatingIP(marked("service=shop/web index=1"), "b"), "b")
	l.node("a").hang()
	l.pass(0, "move web: detach 203.0.113.1 from a, attach 203.0.113.1 to b, status [203.0.113.1 203.0.113.2 b]", "web is degraded")
	l.end(MoveJob, address.StuckError{Warning: reasons.StuckOnSled.Warningf("The call hangs")})
	l.pass(0, "web is degraded, AddressStuck")
	if status := l.describeStatus(l.services[0].Status.LoadBalancer.Ingress); status != "[203.0.113.2 a b]" {
		t.Errorf("the status is %s", status)
	}
}

func TestASiblingThatFailedToArriveStillHoldsUpAPlannedMove(t *testing.T) {
	l := newLoop(t)
	l.nodes("c", "d")
	annotate(l.services[0], "address-count=2")
	l.floatingIP(marked("service=shop/web index=1"), "")
	l.node("a").cordon()
	for range 5 {
		l.now = l.now.Add(time.Second)
		l.last = Plan(l.snapshotWithJobs(), l.last.Memory, l.now)
		for _, action := range l.last.Actions {
			switch action := action.(type) {
			case Move:
				if action.Detaches() {
					t.Fatal("both addresses are dark")
				}
				l.jobs[action.Job()] = Job{Intent: action.Intent(), Err: errTransient}
			case WriteService:
				action.Service.Status.LoadBalancer.Ingress = ptr.Deref(action.Ingress, action.Service.Status.LoadBalancer.Ingress)
			}
		}
	}
}

func TestAForecastShowsAnyAddressThatWouldMove(t *testing.T) {
	l := newLoop(t)
	l.nodes("c")
	annotate(l.services[0], "address-count=2", "node-selector=!gpu")
	l.floatingIP(marked("service=shop/web index=1"), "b")
	l.node("b").node.Labels["gpu"] = ""
	if d := Preview(l.snapshot(noon), noon).Services[0].Decision; d.Node != "c" {
		t.Errorf("the forecast is %+v", d)
	}
}

func TestALoweredCountEndsOnTheOnlyNodeThatWorks(t *testing.T) {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	web := l.spread("a", "b")
	l.makeLocal(web, "b")
	annotate(web, "address-count=1")
	for range 8 {
		l.now = l.now.Add(proxySyncTime)
		l.last = Plan(l.snapshotWithJobs(), l.last.Memory, l.now)
		l.succeed()
	}
	l.expect(t, l.last, "release 203.0.113.2", "web is served")
	if status := l.describeStatus(web.Status.LoadBalancer.Ingress); status != "[203.0.113.1 b]" {
		t.Errorf("the status is %s", status)
	}
}

func TestAShiftedListOfIPsKeepsTheOldOneUntilTheNewOneExists(t *testing.T) {
	decisions{"the dropped address stands in for the new one": {
		func(s *scene) { annotate(s.spread("a", "b"), "floating-ip=203.0.113.2,203.0.113.9") },
		[]string{
			"mark 203.0.113.2: " + webMark, "mark 203.0.113.1: " + webMarkAt(1), "allocate floating-ip 203.0.113.9: " + webMarkAt(1),
			"status web [203.0.113.2 203.0.113.1 b a]", "web is served",
		}},
	}.check(t)
}

func TestTheAddressThatIsKeptStaysInTheStatusWhileItMoves(t *testing.T) {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	web := l.spread("a", "b")
	l.node("b").cordon()
	annotate(web, "address-count=1", "floating-ip=203.0.113.2")
	l.last = Plan(l.snapshotWithJobs(), Memory{}, l.now)
	l.succeed()
	if status := l.describeStatus(web.Status.LoadBalancer.Ingress); status != "[203.0.113.2 b a]" {
		t.Errorf("the status is %s", status)
	}
}

func TestASurplusAddressServesWhileTheFirstIsWithdrawn(t *testing.T) {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	web := l.spread("a", "b")
	l.served("blog", 80, "a")
	web.Spec.Ports[0].Port = 80
	annotate(web, "address-count=1")
	for range 6 {
		l.last = Plan(l.snapshotWithJobs(), l.last.Memory, l.now)
		l.succeed()
		if state := resultOf(l.last, web).State; state == Down {
			t.Fatalf("web is down, and its status becomes %s", l.describeStatus(web.Status.LoadBalancer.Ingress))
		}
	}
}

func TestAnEditCostsNoAddressThatIsStillNeeded(t *testing.T) {
	decisions{
		"the first stays when the count is lowered and its replacement cannot be had": {
			func(s *scene) {
				web := s.spread("a", "b")
				s.addresses[0].Created = s.nextTime()
				annotate(web, "address-count=1", "floating-ip="+s.floatingIP("made by hand", "").IP.String())
			},
			[]string{"status web [203.0.113.1 a]", "web is degraded, AddressUnavailable"}},
		"the old family's serves until the new family's is published": {
			func(s *scene) {
				s.node("a").addIPv6()
				web, _ := s.served("web", 443, "a", "floating-ip-version=v6")
				makeDualStack(web)
				s.floatingIPv6(webMark, "")
			},
			[]string{"move web: attach 2001:db8::2 to a, status [203.0.113.1 2001:db8::2 a fd00::1]", "web is degraded"}},
		"a private Service's further address is from the same pool": {
			func(s *scene) {
				a := s.privateFloatingIP(webMark, "a")
				a.PoolID = "private-id"
				s.publish(s.service("web", 443, "address-count=2"), a, "a")
			},
			[]string{"allocate floating-ip v4 from private-id: " + webMarkAt(1), "web is degraded"}},
	}.check(t)
}
