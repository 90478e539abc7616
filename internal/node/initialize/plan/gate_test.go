package plan

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/initialize/hook"
)

const (
	withHook = "hook: {url: 'http://hook', allowedPrefixes: [example.com/]}"
	gpuGate  = "{name: gpu, selector: pool=gpu, " + withHook + "}"
	gpuOnly  = "{gates: [" + gpuGate + "]}"
	passed   = "ready Initialized"
	opened   = "InitGateOpened"
)

func TestWhatANewNodeWaitsFor(t *testing.T) {
	for name, c := range map[string]struct {
		nodeInit string
		prepare  func(*world)
		want     string
	}{
		"no gate":            {"{}", func(*world) {}, "ready"},
		"no gate selects it": {gpuOnly, func(*world) {}, passed},
		"taints come first": {
			"{taints: {waitFor: [a]}, conditions: [A], " + withHook + "}", func(w *world) { w.taint("a", "") }, "waiting WaitingForTaints default",
		},
		"then conditions": {
			"{taints: {waitFor: [a]}, conditions: [A], " + withHook + "}", func(*world) {}, "waiting WaitingForConditions default",
		},
		"then the hook": {
			"{conditions: [a], " + withHook + "}", func(w *world) { w.setCondition("A", "True") }, "waiting WaitingForHook default",
		},
		"a broken hook": {
			"{" + withHook + "}", func(w *world) { w.say("default", broken) }, "waiting WaitingForHook default",
		},
		"a failure": {
			"{" + withHook + "}", func(w *world) { w.say("default", gaveUp) }, "failed InitFailed default",
		},
		"False, and is": {"{conditions: [A=False]}", func(w *world) { w.setCondition("A", "False") }, passed},
		"False, but True": {
			"{conditions: [A=False]}", func(w *world) { w.setCondition("A", "True") }, "waiting WaitingForConditions default",
		},
		"False, but absent": {"{conditions: [A=False]}", func(*world) {}, "waiting WaitingForConditions default"},
		"Karpenter has yet to put its taints on": {
			"{taints: {remove: [a]}}", func(w *world) { w.taint(karpenterUnregistered, "") }, "waiting WaitingForTaints default",
		},
		"so one that is waited for may still come": {
			"{taints: {waitFor: [a]}}", func(w *world) { w.taint(karpenterUnregistered, "") }, "waiting WaitingForTaints default",
		},
		"unless another gate removes its own": {
			"{taints: {remove: [a]}, gates: [{name: b, taints: {remove: [karpenter.sh/unregistered]}}]}",
			func(w *world) { w.taint(karpenterUnregistered, "") }, passed,
		},
		"a selector on a label of ours": {
			"{selector: node.kubernetes.io/instance-type=4-16, conditions: [A]}", func(*world) {}, "waiting WaitingForConditions default",
		},
		"a stopped instance": {
			"{taints: {remove: [a]}}", func(w *world) { w.setState(oxide.InstanceStateStopped) }, "stopped InstanceNotRunning default",
		},
		"no instance": {"{}", func(w *world) { w.instance = nil }, "unmatched InstanceNotFound"},
		"no NIC":      {"{}", func(w *world) { w.instance.NICs = nil }, "unmatched NoNetworkInterface"},
		"a wrong --node-ip": {
			"{}", func(w *world) { w.annotate(cloudapi.AnnotationAlphaProvidedIPAddr, "127.9.9.9") }, "unmatched NodeIPInvalid",
		},
		"an outage, which costs no write": {"{}", func(w *world) { w.ReadErr = errors.New("500") }, "waiting"},
		"another provider":                {"{}", func(w *world) { w.Node.Spec.ProviderID = "rke2://w" }, "unmatched"},
		"another machine": {
			"{}", func(w *world) { w.Node.Status.NodeInfo.SystemUUID = "9" + instanceID[1:] }, "mismatched InstanceMismatch",
		},
		"ignored": {
			"{conditions: [A]}", func(w *world) { w.Config.Nodes.Ignore = labels.Everything() }, "ignored",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.nodeInit)
			c.prepare(w)
			w.after(0).expect(c.want)
			if w.Match.Disowned() && w.Node.Spec.ProviderID != "" {
				t.Error("it was given a providerID")
			}
		})
	}
}

func TestANodeThatNeedNotWaitCostsTwoWrites(t *testing.T) {
	for _, nodeInit := range []string{"{}", gpuOnly, "{taints: {add: [{key: a, effect: NoSchedule}], keep: [{key: b, effect: NoSchedule}]}}"} {
		w := newWorld(t, nodeInit).after(0)
		if w.writes != 2 || kube.Uninitialized(w.Node) || w.Node.Spec.ProviderID == "" || len(w.events) > 0 {
			t.Errorf("%s: %d writes and the events %v leave %+v", nodeInit, w.writes, w.events, w.Node.Spec)
		}
	}
}

func TestTheTaintOnAReleasedNodeMeansANewPassage(t *testing.T) {
	const gated = "{conditions: [A], taints: {add: [{key: evict, effect: NoExecute}]}}"
	for name, before := range map[string]string{"it passed the gate": gated, "it was released before there was a gate": "{}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, before)
			w.setCondition("A", "True")
			w.after(0).untaint("evict")
			w.configure(gated)
			w.after(time.Hour).setCondition("A", "False")
			w.taint(cloudapi.TaintExternalCloudProvider, "true")
			w.after(0).expect("waiting WaitingForConditions default")
			w.restart()
			w.setCondition("A", "True")
			w.after(0).expect(passed, opened)
			// Its pods stay.
			w.expectTaints()
		})
	}
}

// That release annotated a Node as released, and left the taint and the providerID to upstream's controller.
func TestANodeThatTheSecondReleaseHalfReleasedEndsUpRight(t *testing.T) {
	const record = `{"uid":"uid","reason":"registered","ended":true,` +
		`"gates":[{"name":"default","since":"2026-01-01T00:00:00Z","openedAt":"2026-01-01T00:00:00Z","outcome":"passed"}]}`
	for name, c := range map[string]struct {
		nodeInit, record string
		condition        corev1.ConditionStatus
		want             string
	}{
		"no gate":                   {"{}", "", "True", "ready"},
		"its gate is still open":    {"{conditions: [A]}", record, "True", passed},
		"its gate has closed since": {"{conditions: [A]}", record, "False", "waiting WaitingForConditions default"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.nodeInit)
			w.holdRelease = true
			w.setCondition("A", "True")
			w.after(0).dropProofs()
			w.annotate("oxide.computer/released", "uid")
			w.annotate("oxide.computer/instance-id", instanceID)
			w.annotate(GatesAnnotation, c.record)
			w.setCondition("A", c.condition)
			w.holdRelease = false
			w.after(time.Minute).expect(c.want)
			if w.Node.Spec.ProviderID != "oxide://"+instanceID {
				t.Errorf("the providerID is %q", w.Node.Spec.ProviderID)
			}
		})
	}
}

func TestGatesApplySideBySideAndChangeTheNodeOnlyAtItsRelease(t *testing.T) {
	w := newWorld(t, "{taints: {remove: [booting], add: [{key: a, value: ours, effect: NoSchedule}]}, "+
		`gates: [`+gpuGate+`, {name: disk, conditions: [Disk]}]}`, "pool=gpu")
	w.taint("booting", "")
	w.taint("a", "theirs")
	w.say("gpu", notYet)
	w.after(0).expect("waiting WaitingForHook gpu disk")
	w.expectMessage("Gate gpu: The init hook says: not yet", "Gate disk: Waiting for these conditions: Disk=True")

	w.say("gpu", hook.Answer{
		Ready: true, Labels: map[string]string{"example.com/gpu": ""}, Taints: []corev1.Taint{{Key: "example.com/t", Effect: "NoExecute"}},
	})
	w.after(time.Second).expect("waiting WaitingForConditions disk")
	w.expectTaints("booting:NoSchedule", "a=theirs:NoSchedule")
	if metav1.HasLabel(w.Node.ObjectMeta, "example.com/gpu") {
		t.Error("the hook's label came early")
	}

	w.setCondition("Disk", "True")
	w.after(time.Second).expect(passed, opened)
	w.expectTaints("a=ours:NoSchedule", "example.com/t:NoExecute")
	w.untaint("a")
	w.restart()
	w.after(time.Second).expectTaints("example.com/t:NoExecute")
	if !metav1.HasLabel(w.Node.ObjectMeta, "example.com/gpu") {
		t.Error("the hook's label did not land")
	}
}

func TestAGateSticks(t *testing.T) {
	const held = "waiting WaitingForHook gpu"
	for name, c := range map[string]struct {
		change func(*world)
		want   string
		events []string
	}{
		"the label goes":       {func(w *world) { w.label("pool-") }, held, nil},
		"the selector narrows": {func(w *world) { w.configure(strings.Replace(gpuOnly, "pool=gpu", "pool=other", 1)) }, held, nil},
		"the gate is deleted":  {func(w *world) { w.configure("{}") }, passed, []string{"InitGateBypassed"}},
		"it is renamed, and then back": {func(w *world) {
			w.configure(strings.Replace(gpuOnly, "name: gpu", "name: gpus", 1))
			w.after(0).configure(gpuOnly)
		}, held, []string{"InitGateBypassed", "InitGateBypassed"}},
		"the taint is lifted":      {func(w *world) { w.untaint(cloudapi.TaintExternalCloudProvider) }, passed, []string{"InitGateBypassed"}},
		"a copy of it, unlabelled": {func(w *world) { w.label("pool-"); w.Node.UID = "copy" }, passed, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, gpuOnly, "pool=gpu")
			w.after(0).expect(held)
			c.change(w)
			w.restart()
			w.after(time.Second).expect(c.want, c.events...)
		})
	}
}

func TestAGateSticksBeforeTheNodeHasItsIdentity(t *testing.T) {
	w := newWorld(t, "{gates: ["+gpuGate+", {name: big, selector: 'node.kubernetes.io/instance-type!=4-16', conditions: [A]}]}", "pool=gpu")
	w.ReadErr = errors.New("500")
	w.after(0).expect("waiting InstanceLookupFailed gpu")
	w.label("pool-")
	w.ReadErr = nil
	w.after(time.Hour).expect("waiting WaitingForHook gpu")
}

func TestAGateSticksToAVersionThatNoWorkerSaw(t *testing.T) {
	w := newWorld(t, gpuOnly, "pool=gpu")
	w.SelectedBy = sets.New(SelectedBy(w.Config.NodeInit, w.Node)...)
	w.label("pool-")
	w.after(0).expect("waiting WaitingForHook gpu")
}

func TestAGateHoldsANodeThatItSelectsBetweenTheTwoWrites(t *testing.T) {
	w := newWorld(t, gpuOnly)
	w.holdRelease = true
	w.after(0).label("pool=gpu")
	w.holdRelease = false
	w.after(0).expect("waiting WaitingForHook gpu")
	w.say("gpu", yes)
	w.after(0).expect(passed, opened)
}

func TestAHooksLabelCanBringANodeUnderAnotherGate(t *testing.T) {
	w := newWorld(t, "{"+withHook+", gates: [{name: gpu, selector: example.com/gpu, conditions: [A]}]}")
	w.say("default", hook.Answer{Ready: true, Labels: map[string]string{"example.com/gpu": "yes"}})
	w.after(0).expect("waiting WaitingForConditions gpu")
}

func TestHooksThatContradictEachOtherHoldTheNode(t *testing.T) {
	w := newWorld(t, "{"+withHook+", gates: ["+gpuGate+"]}", "pool=gpu")
	w.say("default", hook.Answer{Ready: true, Labels: map[string]string{"example.com/a": "1"}})
	w.say("gpu", hook.Answer{Ready: true, Labels: map[string]string{"example.com/a": "2"}})
	w.after(0).expect("waiting WaitingForHook gpu")
	w.expectMessage("another gate's hook")
	w.say("gpu", yes)
	w.after(0).expect(passed, opened)
}

// The condition is all that the first release keeps of a wait.
func TestANodeThatTheFirstReleaseHeldStaysHeldAndKeepsItsClock(t *testing.T) {
	w := newWorld(t, "{selector: long-gone, deadline: 1h, "+withHook+"}")
	w.Node.Status.Conditions = append(w.Node.Status.Conditions, corev1.NodeCondition{
		Type: "OxideInitialized", Status: "False", Reason: "WaitingForHook", Message: "The init hook says: imaging",
		LastTransitionTime: metav1.NewTime(epoch),
	})
	w.after(59 * time.Minute).expect("waiting WaitingForHook default")
	w.expectMessage("imaging")
	w.after(2 * time.Minute).expect("waiting WaitingForHook default overdue")
}

func TestAMessageAloneIsWrittenOnlyWhenAllowed(t *testing.T) {
	w := newWorld(t, gpuOnly, "pool=gpu")
	w.say("gpu", notYet)
	writes := w.after(0).writes
	w.MayReword = false
	for _, answer := range []hook.Answer{{Message: "1%"}, broken, {Message: "2%"}} {
		w.say("gpu", answer)
		w.after(time.Second)
		if w.writes != writes || !w.last.Rewords {
			t.Fatalf("%+v was written at once", answer)
		}
	}
	w.MayReword = true
	w.after(0).expectMessage("2%")
	w.MayReword = false
	w.say("gpu", gaveUp)
	w.after(0).expect("failed InitFailed gpu")
}

func TestANewLeaderWritesNothingUntilItHasAnAnswerOfItsOwn(t *testing.T) {
	w := newWorld(t, "{gates: ["+gpuGate+", {name: b, "+withHook+"}]}", "pool=gpu")
	w.say("gpu", yes)
	w.say("b", notYet)
	writes := w.after(0).writes
	w.restart()
	clear(w.replies)
	w.after(time.Second)
	if w.writes != writes {
		t.Error("it wrote to the Node")
	}
	w.say("b", yes)
	w.after(time.Second)
	if !kube.Uninitialized(w.Node) {
		t.Error("the last leader's answer released the Node")
	}
}

func TestARefusedWriteBlocksTheNodeUntilItsTaintHasGone(t *testing.T) {
	w := newWorld(t, gpuOnly)
	w.holdRelease = true
	w.after(0).expect("waiting Initialized")
	w.Refusal = "webhook says no"
	w.Node = ReportRefusal(w.Snapshot, w.now).Write.Preview(w.Node)
	if got := RefusalIn(w.message()); got != w.Refusal || kube.Condition(w.Node, config.InitializedCondition).Status != corev1.ConditionFalse {
		t.Errorf("the condition is %+v", w.Node.Status.Conditions)
	}
	w.holdRelease = false
	w.after(0)
	if kube.Uninitialized(w.Node) || w.Node.Spec.ProviderID == "" {
		t.Errorf("the spec is %+v", w.Node.Spec)
	}
	w.Refusal = ""
	w.after(0).expect(passed)
}

func TestARunningNodeThatLosesItsIdentityIsNotReady(t *testing.T) {
	w := newWorld(t, "{}").after(0)
	w.annotate(cloudapi.AnnotationAlphaProvidedIPAddr, "127.9.9.9")
	w.after(0).expect("unmatched NodeIPInvalid")
	if len(w.Node.Status.Addresses) == 0 || kube.Uninitialized(w.Node) {
		t.Errorf("the Node is %+v", w.Node)
	}
}

func TestAMissingInstanceIsWarnedOfOnlyIfItsKubeletRuns(t *testing.T) {
	w := newWorld(t, "{}").after(0)
	w.instance, w.MissingSince, w.RenewedAt = nil, w.now, w.now.Add(-time.Second)
	w.after(time.Hour).expect("unmatched")
	w.RenewedAt = w.now
	w.after(0).expect("unmatched InstanceNotFound")
	if warnings := Describe(w.Snapshot, w.now).Warnings; len(warnings) != 1 {
		t.Errorf("the Warnings are %v", warnings)
	}
}
