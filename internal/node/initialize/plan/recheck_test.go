package plan

import (
	"strings"
	"testing"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/initialize/hook"
)

const rechecking = `{gates: [
  {name: once, conditions: [Once]},
  {name: gpu, selector: pool=gpu, recheckOnBoot: true, conditions: [GPU], ` + withHook + `,
   taints: {add: [{key: cold, effect: NoSchedule}, {key: evict, effect: NoExecute}]}}]}`

func TestRecheck(t *testing.T) {
	const regated, stale = "Regated", "waiting WaitingForConditions gpu"
	reportsAgain := func(w *world) {
		w.t.Helper()
		w.after(time.Second).setCondition("GPU", "True")
		w.after(0).expect(passed, opened)
	}
	expectReason := func(w *world, want hook.Reason) {
		w.t.Helper()
		if w.last.Reason != want {
			w.t.Errorf("the hook is told %q", w.last.Reason)
		}
	}
	for name, story := range map[string]func(*world){
		"a new bootID": func(w *world) {
			w.boot()
			w.after(0).expect("waiting WaitingForConditions gpu", regated)
			w.expectMessage("before this boot")
			w.setCondition("GPU", "True")
			w.after(0).expect("waiting WaitingForHook gpu")
			expectReason(w, hook.Booted)
			w.say("gpu", yes)
			w.after(0).expect(passed, opened)
			w.expectTaints("cold:NoSchedule")
			w.after(time.Hour).expect(passed)
		},
		"a stop": func(w *world) {
			w.say("gpu", yes)
			w.setState(oxide.InstanceStateStopped)
			w.after(0).expect("stopped InstanceNotRunning gpu", regated)
			w.after(time.Minute).setState(oxide.InstanceStateRunning)
			w.after(time.Minute).expect("waiting WaitingForBoot gpu")
			// The agent is quicker than the kubelet.
			w.setCondition("GPU", "True")
			w.after(time.Minute).boot()
			w.after(0).expect(passed, opened)
		},
		"a quick reboot that leaves Ready as it was": func(w *world) {
			w.say("gpu", yes)
			w.setCondition("GPU", "True")
			w.after(time.Minute).edit(func(node *corev1.Node) { node.Status.NodeInfo.BootID = "second" })
			w.after(0).expect(stale, regated)
			reportsAgain(w)
		},
		"a clock that is ahead": func(w *world) {
			w.say("gpu", yes)
			w.now = w.now.Add(90 * time.Second)
			w.setCondition("GPU", "True")
			w.now = w.now.Add(-90 * time.Second)
			w.setState(oxide.InstanceStateStopped)
			w.after(time.Second).setState(oxide.InstanceStateRunning)
			w.boot()
			w.after(0).expect(stale, regated)
			reportsAgain(w)
		},
		"a report in the second of the stop, and one while it stops": func(w *world) {
			w.say("gpu", yes)
			w.setCondition("GPU", "True")
			w.setState(oxide.InstanceStateStopping)
			w.after(0).after(time.Second).setCondition("GPU", "True")
			w.after(time.Minute).setState(oxide.InstanceStateRunning)
			w.boot()
			w.after(0).expect(stale, regated)
			reportsAgain(w)
		},
		"a boot that the second release noticed": func(w *world) {
			w.say("gpu", yes)
			w.dropProofs()
			w.taint(cloudapi.TaintExternalCloudProvider, "true")
			w.annotate(GatesAnnotation, `{"uid":"uid","reason":"booted","round":1,"gates":[{"name":"gpu","since":"2026-01-01T01:00:00Z"}],`+
				`"held":true,"bootID":"first","staleBefore":"2026-01-01T01:00:00Z"}`)
			w.after(0).expect(stale)
			reportsAgain(w)
		},
		"a gate that waits for Ready": func(w *world) {
			w.say("gpu", yes)
			w.configure(strings.Replace(rechecking, "[GPU]", "[Ready]", 1))
			w.boot()
			w.after(0).expect(passed, regated, opened)
		},
		"a stop that was read before the present boot": func(w *world) {
			w.setState(oxide.InstanceStateStopped)
			w.BootSeenAt, w.stale = w.now.Add(time.Second), true
			w.after(2 * time.Second).expect("stopped Initialized")
			if w.last.ReadAfter != w.BootSeenAt {
				w.t.Error("it does not read the instance again")
			}
		},
		"a reboot that only the recheck sees": func(w *world) {
			w.say("gpu", yes)
			w.setState(oxide.InstanceStateRebooting)
			w.Match.Instance, w.ReadAt = w.instance, w.now
			w.Node = Recheck(w.Snapshot, w.now).Write.Preview(w.Node)
			w.setState(oxide.InstanceStateRunning)
			w.after(time.Second).expect("waiting WaitingForBoot gpu")
		},
		"a migration": func(w *world) {
			w.setState(oxide.InstanceStateMigrating)
			w.after(0).expect(passed)
		},
		"a boot while it was off": func(w *world) {
			w.configure(strings.Replace(rechecking, "recheckOnBoot: true", "recheckOnBoot: false", 1))
			w.after(0).boot()
			w.after(0).configure(rechecking)
			w.after(0).expect(passed)
			w.boot()
			w.after(0).expect("waiting WaitingForConditions gpu", regated)
		},
		"a boot of a Node that it no longer selects": func(w *world) {
			w.label("pool-")
			w.boot()
			w.after(0).expect(passed)
		},
		"a request": func(w *world) {
			w.setCondition("Once", "False")
			w.annotate(RegateAnnotation, " True")
			w.after(0).expect("waiting WaitingForConditions once gpu", regated)
			expectReason(w, hook.Requested)
			if metav1.HasAnnotation(w.Node.ObjectMeta, RegateAnnotation) {
				w.t.Error("the annotation is still there")
			}
		},
		"a request with no gate": func(w *world) {
			w.configure("{}")
			w.annotate(RegateAnnotation, "true")
			w.after(0).expect(passed, "RegateIgnored")
		},
		"a request that is not understood": func(w *world) {
			w.annotate(RegateAnnotation, "please")
			w.after(0).expect(passed)
			if len(Describe(w.Snapshot, w.now).Warnings) != 1 {
				w.t.Error("there is no Warning")
			}
		},
		"a boot on another machine": func(w *world) {
			w.edit(func(node *corev1.Node) { node.Status.NodeInfo.SystemUUID = "9" + instanceID[1:] })
			w.boot()
			w.after(0).expect("mismatched InstanceMismatch")
			if kube.Uninitialized(w.Node) || kube.Condition(w.Node, config.InitializedCondition).Status != corev1.ConditionTrue {
				w.t.Errorf("the Node is %+v", w.Node)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rechecking, "pool=gpu")
			w.setCondition("Once", "True")
			w.setCondition("GPU", "True")
			w.say("gpu", yes)
			w.after(0).expect(passed, opened)
			w.untaint("cold")
			w.untaint("evict")
			w.say("gpu", notYet)
			w.now = w.now.Add(time.Hour)
			story(w)
		})
	}
}

func TestABootVoidsWhatAHookSaidOfTheLastOne(t *testing.T) {
	w := newWorld(t, "{conditions: [A], gates: ["+gpuGate+"]}", "pool=gpu")
	w.say("gpu", yes)
	w.after(0).expect("waiting WaitingForConditions default")
	clear(w.replies)
	w.boot()
	w.setCondition("A", "True")
	w.after(0).expect("waiting WaitingForHook gpu")
}

func TestKeptTaints(t *testing.T) {
	const keeping = "{gates: [{name: gpu, selector: pool=gpu, " +
		"taints: {keep: [{key: a, value: '1', effect: NoSchedule}, {key: b, effect: NoSchedule}]}}]}"
	w := newWorld(t, "{}", "pool=gpu")
	w.taint("b", "")
	w.after(0).configure(keeping)
	w.after(0).expectTaints("a=1:NoSchedule", "b:NoSchedule")

	w.untaint("a")
	w.after(0).expectTaints("a=1:NoSchedule", "b:NoSchedule")
	w.taint("a", "edited")
	w.after(0).expectTaints("a=1:NoSchedule", "b:NoSchedule")
	w.configure(strings.Replace(keeping, "'1'", "'2'", 1))
	w.after(0).expectTaints("a=2:NoSchedule", "b:NoSchedule")

	// b was there first, so it is not ours.
	w.label("pool-")
	w.after(0).expectTaints("b:NoSchedule")
	w.label("pool=gpu")
	w.after(0).configure("{}")
	w.after(0).expectTaints("b:NoSchedule")
	if metav1.HasAnnotation(w.Node.ObjectMeta, KeptTaintsAnnotation) {
		t.Error("the annotation is left behind")
	}
}

func TestConditionsThatNoAgentReportsCountAfterABoot(t *testing.T) {
	w := newWorld(t, "{conditions: [DiskPressure=False, NetworkUnavailable=False], recheckOnBoot: true}")
	w.setCondition(corev1.NodeDiskPressure, corev1.ConditionFalse)
	routed := corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse, Reason: kube.RouteCreated}
	w.Node = kube.NodePatch{Condition: &routed}.Preview(w.Node)
	w.after(0).expect(passed)
	w.after(time.Hour).boot()
	w.after(0).expect(passed, "Regated")
}
