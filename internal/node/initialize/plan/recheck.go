package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	"github.com/oxideccm/oxide-ccm/internal/node/initialize/hook"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// Recheck returns the write that puts a released Node's taint back, if a boot or a user asks for that.
// It needs nothing from Oxide but what is cached, so the controller need not wait for a call before it asks.
func Recheck(s Snapshot, now time.Time) (result Result) {
	node := s.Node
	requested := regateRequested(node)
	if !MayRecheck(node) || s.Match.Disowned() {
		return result
	}
	last, _ := readRecord(node)
	bootID := node.Status.NodeInfo.BootID
	booted := last.BootID != "" && ((bootID != "" && bootID != last.BootID) || s.bootIsOver())
	if !requested && !booted {
		return result
	}

	next := record{UID: node.UID, Reason: hook.Booted, Round: last.Round + 1, BootID: last.BootID}
	why := "Its machine has stopped or booted again"
	if requested {
		next.Reason, why = hook.Requested, "It was annotated "+RegateAnnotation
	}
	s.SelectedBy = nil
	s.addMatchingGates(&next, node.Labels, now)
	if requested {
		result.Write.Annotations.Set(node.Annotations, RegateAnnotation, "")
	}
	if len(next.Gates) == 0 {
		if requested {
			last.Gates, last.Ended = nil, true
			last.save(&result.Write, node)
			result.Events = []reasons.Warning{reasons.RegateIgnored.Warningf("No gate selects the Node, so it is not tainted again")}
		}
		return result
	}
	// The instance may be running again by the next pass, with a kubelet that has yet to say so.
	s.followBoot(&next)
	next.save(&result.Write, node)
	// NoSchedule, so that running pods stay.
	taint := corev1.Taint{Key: cloudapi.TaintExternalCloudProvider, Value: "true", Effect: corev1.TaintEffectNoSchedule}
	result.Write.Taints = append(slices.Clone(node.Spec.Taints), taint)
	gates := gateList(next.namesWith(""))
	result.Events = []reasons.Warning{reasons.Regated.Warningf("%s, so the Node is tainted until it has passed %s", why, gates)}
	return result
}

// MayRecheck rules out, at no cost, most of the Nodes for which Recheck has nothing to do.
func MayRecheck(node *corev1.Node) bool {
	watchesBoot := strings.Contains(node.Annotations[GatesAnnotation], `"bootID"`)
	return (regateRequested(node) || watchesBoot) && !kube.Uninitialized(node) && identity.ID(node) != ""
}

func regateValue(node *corev1.Node) string {
	return strings.ToLower(strings.TrimSpace(node.Annotations[RegateAnnotation]))
}

func regateRequested(node *corev1.Node) bool { return regateValue(node) == "true" }

// restart begins a waiting Node's wait afresh, on request: the hooks are asked at once, and the deadlines run again.
func (r *record) restart(now time.Time) {
	if r.Reason == hook.Booted {
		r.Reason = hook.Requested
	}
	r.Round, r.AwaitsBoot, r.StaleReports, r.StaleBefore = r.Round+1, false, nil, time.Time{}
	for i, p := range r.Gates {
		if p.Outcome != "" {
			continue
		}
		r.Gates[i] = Progress{Name: p.Name, Since: stamp(now), Undecided: p.Undecided}
		if p.failed() {
			// Only the hook can take a failure back.
			r.Gates[i].Reason, r.Gates[i].Message = p.Reason, p.Message
		}
	}
}

// followBoot notices that a waiting Node's machine has gone down or come back, which voids the hooks' answers and its conditions.
func (s *Snapshot) followBoot(r *record) {
	// An agent can go on reporting while its machine shuts down, so the stale reports are noted until the instance runs again.
	stale := s.bootIsOver() || !r.StaleBefore.IsZero()
	switch bootID := s.Node.Status.NodeInfo.BootID; {
	case bootID == "":
		r.AwaitsBoot = false
	case r.BootID == "":
		r.BootID = bootID
	case bootID != r.BootID:
		stale = stale || !r.AwaitsBoot
		r.BootID, r.AwaitsBoot, r.Round = bootID, false, r.Round+1
	case s.bootIsOver() && !r.AwaitsBoot:
		r.AwaitsBoot, r.Round = true, r.Round+1
	}
	if !stale {
		return
	}
	r.StaleReports, r.StaleBefore = map[corev1.NodeConditionType]string{}, time.Time{}
	for _, gate := range s.Config.NodeInit.Gates {
		for _, want := range gate.Conditions {
			if c := s.findCondition(want.Type); gate.RecheckOnBoot && c.Type != "" && canBeStale(c) {
				r.StaleReports[c.Type] = timestampsOf(c)
			}
		}
	}
}

// canBeStale is false of the conditions that the kubelet reports in the same write as the bootID, and of a route, which outlasts a boot.
func canBeStale(c corev1.NodeCondition) bool {
	kubelets := []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}
	return !slices.Contains(kubelets, c.Type) && c.Reason != kube.RouteCreated
}

// timestampsOf is only ever compared for equality, since the clock of whoever reports the condition may be wrong.
func timestampsOf(c corev1.NodeCondition) string {
	return fmt.Sprint(c.LastHeartbeatTime.Unix(), c.LastTransitionTime.Unix())
}

// watchBoot keeps the bootID in a released Node's record for just as long as a gate with recheckOnBoot
// selects the Node. So turning recheckOnBoot on does not taint a Node for a boot that is long past.
func (s *Snapshot) watchBoot(r *record, nodeLabels labels.Set) {
	if !slices.ContainsFunc(s.selecting(nodeLabels), func(g *config.Gate) bool { return g.RecheckOnBoot }) {
		r.BootID = ""
	} else if r.BootID == "" {
		r.BootID = cmp.Or(s.Node.Status.NodeInfo.BootID, unknownBoot)
	}
}

// unknownBoot stands for the bootID of a kubelet that reports none. Only a stop of its instance can be noticed.
const unknownBoot = "unknown"
