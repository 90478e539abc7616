package plan

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

func TestAPlannedMoveAnnouncesAndPauses(t *testing.T) {
	l := newLoop(t)
	l.node("a").cordon()
	l.pass(0, "announce web on b", "web is degraded")
	since := l.now
	l.succeed()
	l.pass(time.Second, "web is degraded")
	l.expectWakeAfter(proxySyncTime)
	l.pass(proxySyncTime-1, "web is degraded")
	move := l.pass(1, webMovesToB, "web is degraded").Actions[0].(Move)
	if want := (Cause{placement.Draining, since}); move.Cause != want || !move.Planned {
		t.Errorf("the move's cause is %+v, want %+v", move.Cause, want)
	}
}

func TestAHolderThatDiesEndsThePause(t *testing.T) {
	l := newLoop(t)
	l.node("a").cordon()
	l.publish(l.services[0], l.addresses[0], "a", "b")
	l.pass(0, "web is degraded")
	l.node("a").notReady()
	move := l.pass(time.Millisecond, webMovesToB, "web is down").Actions[0].(Move)
	if want := (Cause{placement.NotReady, l.now}); move.Cause != want {
		t.Errorf("the move's cause is %+v, want %+v", move.Cause, want)
	}
}

func TestAFailedJobBacksOffUntilTheFactsChange(t *testing.T) {
	l := newLoop(t)
	l.node("a").notReady()
	l.pass(0, webMovesToB, "web is down")
	l.end(MoveJob, errors.New("503"))
	l.pass(0, "web is down, SyncFailed")
	l.expectWakeAfter(time.Second)
	l.pass(time.Second, webMovesToB, "web is down, SyncFailed")
	l.end(MoveJob, errors.New("503"))
	l.node("a").instance.RunState = oxide.InstanceStateStopped
	l.pass(0, webMovesToB, "web is down")
}

func TestARunningMoveKeepsItsPortWithoutMemory(t *testing.T) {
	l := newLoop(t)
	l.node("a").notReady()
	l.pass(0, webMovesToB, "web is down")
	l.addresses[0].InstanceID, l.services[0].Status, l.last.Memory = "", corev1.ServiceStatus{}, Memory{}
	l.service("old", 443).CreationTimestamp.Time = epoch
	l.floatingIP(marked("service=shop/old"), "")
	l.pass(0, "old is pending, PortConflict", "web is pending")
}

func TestAWriteUnderWayKeepsThePortsThatItGivesOut(t *testing.T) {
	l := newLoop(t)
	l.node("a").cordon()
	l.pass(0, "announce web on b", "web is degraded")

	t.Log("web no longer wants b, but its write may yet list it")
	l.node("a").node.Spec.Unschedulable = false
	l.service("blog", 443)
	l.floatingIP(marked("service=shop/blog"), "")
	l.pass(0, "web is served", "blog is pending")
	l.end(StatusJob, address.ErrOutdated)
	l.pass(0, "move blog: attach 203.0.113.2 to b, status [203.0.113.2 b]", "web is served", "blog is pending")
}

func TestAClosedFamilyKeepsItsPortsUntilItIsWithdrawn(t *testing.T) {
	l := newLoop(t)
	blog, _ := l.served("blog", 80, "a")
	l.services[0].Spec.LoadBalancerSourceRanges = []string{"2001:db8::/32"}
	l.pass(0, "status web [203.0.113.1]", "web is degraded, SourceRangesUnusable", "blog is served")
	blog.Spec.Ports[0].Port = 443
	l.pass(0, "status blog [203.0.113.2]", "web is degraded, SourceRangesUnusable", "blog is degraded")
}

func TestAStatusGainsNoNodeThatOnlyAnEarlierPassChose(t *testing.T) {
	l := newLoop(t)
	web := l.services[0]
	l.addresses[0].InstanceID = ""
	l.pass(0, "move web: attach 203.0.113.1 to a, status [203.0.113.1 a]", "web is down")
	l.end(MoveJob, address.ErrOutdated)

	// A mark is written, which holds the move up, while the Service takes a reserved port.
	annotate(web, "floating-ip-retain=true")
	web.Spec.Ports[0].Port = 22
	l.pass(0, "mark 203.0.113.1: "+marked("service=shop/web retain"), "status web [203.0.113.1]", "web is down, PortReserved")
	l.succeed()
	l.pass(0, "web is down, PortReserved")
}

func TestAnAddressThatItsTargetRefusedReturns(t *testing.T) {
	l := newLoop(t)
	excludedWith("")(l.node("a"))
	l.pass(0, "announce web on b", "web is degraded")
	l.succeed()
	l.pass(0, "web is degraded")
	l.pass(proxySyncTime, webMovesToB, "web is degraded")
	l.end(MoveJob, address.ErrOutdated)
	l.addresses[0].InstanceID, l.node("b").attachBackoff = "", true
	move := l.pass(0, "move web: attach 203.0.113.1 to a, status [203.0.113.1 a]", "web is down, HolderUnfit").Actions[0].(Move)
	if move.Why != "" {
		t.Error("it would be reported as a move")
	}
}

func TestRecoveryIsToldWhereAnAddressIsStuck(t *testing.T) {
	l := newLoop(t)
	holder := []string{l.instanceID("a")}
	l.node("a").instance.RunState = oxide.InstanceStateFailed
	if d := l.pass(0, webMovesToB, "web is down").Departures; !slices.Equal(d.From, holder) || len(d.StuckOn) > 0 {
		t.Errorf("before the first try: %+v", d)
	}
	l.end(MoveJob, address.StuckError{Warning: reasons.StuckOnFailedInstance.Warningf("It has failed"), InstanceID: holder[0]})
	stuckPass := l.pass(0, "status web [203.0.113.1 a]", "web is down, AddressStuck")
	if d := stuckPass.Departures; !slices.Equal(d.From, holder) || !slices.Equal(d.StuckOn, holder) {
		t.Errorf("after a refusal: %+v", d)
	}
	t.Log("a retry does not list the target again")
	l.succeed()
	l.pass(time.Second, webMovesToB, "web is down, AddressStuck")
	l.pass(0, "web is down, AddressStuck")
	if status := l.describeStatus(l.services[0].Status.LoadBalancer.Ingress); status != "[203.0.113.1 a]" {
		t.Errorf("the status is %s", status)
	}
	t.Log("if the retry fails just after that pass took its Snapshot, the error and the back-off are not forgotten")
	if web := l.services[0]; !l.last.KeepJobs.Has(Move{Owner: ownership.ServiceOwner(web), Slot: SlotKey{Family: oxideapi.IPv4}}.Job()) {
		t.Errorf("only these jobs are kept: %v", l.last.KeepJobs)
	}
}

func TestAReplacedAddressOutlastsAMoveThatMayAttachIt(t *testing.T) {
	l := newLoop(t)
	web := l.services[0]
	web.Status, l.addresses[0].InstanceID = corev1.ServiceStatus{}, ""
	l.node("b").cordon()
	l.pass(0, "move web: attach 203.0.113.1 to a, status [203.0.113.1 a]", "web is pending")
	annotate(web, "floating-ip="+l.floatingIP(webMark, "a").IP.String())
	l.pass(0, "web is pending")
	l.end(MoveJob, errors.New("409"))
	l.pass(0, "status web [203.0.113.2 a]", "release 203.0.113.1 as an orphan", "web is pending")
}

func TestALostAddressStaysInTheStatusWhileItMayReturn(t *testing.T) {
	l := newLoop(t)
	l.addresses = nil
	l.pass(0, "allocate floating-ip v4, trying 203.0.113.1: "+webMark, "web is down")
	l.end(AcquireJob, errors.Join(StepFailed("allocate", errors.New("503")), ErrLostIPMayBeFree))
	l.pass(time.Second, "allocate floating-ip v4, trying 203.0.113.1: "+webMark, "web is down, AddressUnavailable")
	l.end(AcquireJob, StepFailed("allocate", errors.New("507")))
	l.pass(0, "status web []", "web is down, AddressUnavailable")
}

func TestTheFirewallAndTheWatchFollowTheHolders(t *testing.T) {
	l := newLoop(t)
	expect := func(result Result, wakesForB bool, holders ...string) {
		t.Helper()
		var got []string
		for _, holder := range result.Exposures[0].Holders {
			got = append(got, holder.InstanceName)
		}
		if !slices.Equal(got, holders) || !result.Holders.Has(l.instanceID("a")) || result.Holders.Has("b") != wakesForB {
			t.Errorf("the holders are %v, want %v; a change to b is urgent: %t", got, holders, result.Holders.Has("b"))
		}
	}
	makeDualStack(l.services[0])
	annotate(l.services[0], "floating-ip-version=v4")
	served := l.pass(0, "web is served")
	expect(served, false, "a")
	if families := served.Exposures[0].Service.Spec.IPFamilies; !slices.Equal(families, []corev1.IPFamily{corev1.IPv4Protocol}) {
		t.Errorf("the firewall would open %v", families)
	}
	l.node("a").cordon()
	expect(l.pass(0, "announce web on b", "web is degraded"), true, "a", "b")
}

func TestACallInFlightIsNoSuccessAndIsReportedOnceItHangs(t *testing.T) {
	l := newLoop(t)
	l.jobs[Move{Owner: ownership.ServiceOwner(l.services[0]), Slot: SlotKey{Family: oxideapi.IPv4}}.Job()] = Job{Running: true, Target: "a"}
	l.edit = func(s *Snapshot) {
		s.Calls.InFlight = map[string]address.Transition{l.addresses[0].ID: {InstanceID: l.instanceID("a"), Since: noon}}
	}
	l.pass(address.HungAfter-time.Millisecond, "web is down")
	l.expectWakeAfter(time.Millisecond)
	l.pass(time.Millisecond, "web is down, AddressStuck")
}

func TestAddressesPreferOtherNodesToTheLeaders(t *testing.T) {
	l := newLoop(t)
	l.node("b").runsLeader = true
	l.service("new", 80)
	l.floatingIP(marked("service=shop/new"), "")
	l.pass(0, "move new: attach 203.0.113.2 to a, status [203.0.113.2 a]", "web is served", "new is pending")
}

func TestAPlannedMoveWaitsForTheFirewall(t *testing.T) {
	announced := func(admitted map[types.UID]sets.Set[string], change func(*loop)) *loop {
		l := newLoop(t)
		l.publish(l.services[0], l.addresses[0], "a", "b")
		l.edit = func(s *Snapshot) { s.Admitted = admitted }
		change(l)
		l.last = Plan(l.snapshot(epoch), Memory{}, l.now)
		return l
	}
	cordon := func(l *loop) { l.node("a").cordon() }
	on := func(instances ...string) map[types.UID]sets.Set[string] {
		return map[types.UID]sets.Set[string]{"web-0": sets.New(instances...)}
	}
	waiting := announced(on("a"), cordon).pass(time.Hour, "web is degraded")
	if cause := waiting.Services[0].Cause.Detail; !strings.Contains(cause, "firewall") || len(waiting.Exposures[0].Holders) != 2 {
		t.Errorf("the cause is %q, and the firewall is told of %v", cause, waiting.Exposures[0].Holders)
	}
	t.Log("also while the rules have not been read")
	announced(map[types.UID]sets.Set[string]{}, cordon).pass(time.Hour, "web is degraded")

	t.Log("but not once they admit the target, or if they do not admit the holder either")
	announced(on("a", "b"), cordon).pass(time.Hour, webMovesToB, "web is degraded")
	announced(on(), cordon).pass(time.Hour, webMovesToB, "web is degraded")
	t.Log("nor if the holder does not serve")
	announced(on("a"), func(l *loop) { l.makeLocal(l.services[0], "b") }).pass(time.Hour, webMovesToB, "web is down")
	t.Log("nor to end a clash or an exposure")
	clash := func(l *loop) { l.hostPortPod("proxy", "a", corev1.ContainerPort{HostPort: 443}) }
	announced(on("a"), clash).pass(time.Hour, webMovesToB, "web is degraded")
	exposure := func(l *loop) { l.controlPlaneIP = l.privateFloatingIP("made by hand", "a").Name }
	announced(on("a"), exposure).pass(time.Hour, webMovesToB, "web is degraded")
}
