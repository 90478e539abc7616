package instances

import (
	"context"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oxideccm/oxide-ccm/internal/metrics"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

type keepReason string

const (
	reasonAccess      keepReason = "access"
	reasonUnavailable keepReason = "unavailable"
	reasonProject     keepReason = "project_unconfirmed"
	reasonHeartbeat   keepReason = "heartbeat"
)

var (
	deletionsWithheld = metrics.CounterBy("oxide_node_deletions_withheld_total",
		"Sweeps in which a NotReady Node was kept because its instance could not be shown to exist or to be gone.",
		"reason", reasonAccess, reasonUnavailable, reasonProject, reasonHeartbeat)
	nodesGone = metrics.Counter("oxide_nodes_gone_total", "Times that a Node's instance was confirmed deleted, upon which the Node is.")
)

// keepCause is why a Node whose instance may be gone is kept.
type keepCause struct {
	reason  keepReason
	message string
}

func (cause *keepCause) Error() string { return cause.message }

func unreadable(err error) *keepCause {
	if oxideapi.IsDenied(err) || oxideapi.IsNotFound(err) {
		return &keepCause{reasonAccess, fmt.Sprintf("the token has no access to the project; check that it is valid, of the right silo and has a project role: %v", err)}
	}
	return &keepCause{reasonUnavailable, fmt.Sprintf("Oxide cannot be read; check the host and the network: %v", err)}
}

// confirmGone demands every sign of a deletion, since Oxide gives the same 404
// for a deleted instance, a lost role and another silo's token. The signs that
// cost nothing come first.
func (i *Instances) confirmGone(ctx context.Context, node *corev1.Node) (bool, *keepCause) {
	// A Node may be kept for days, and is asked about at every sweep. So look at the poll's last list
	// first, and pay for a fresh one only if that already shows the instance gone.
	for _, maxAge := range []time.Duration{math.MaxInt64, recent} {
		if missing, cause := i.missing(ctx, node, listedAfter(node, time.Now(), maxAge)); !missing {
			return false, cause
		}
	}
	project := i.inv.Project()
	for _, key := range Keys(node) {
		instance, err := i.api.Instance(ctx, project.ID, key)
		switch {
		case oxideapi.IsNotFound(err):
		case err != nil:
			return false, unreadable(err)
		case instance.ProjectId != project.ID:
			return false, &keepCause{reasonProject, fmt.Sprintf("its instance exists, but not in project %s; check the configured project", project.Name)}
		default:
			return false, nil
		}
	}
	if _, err := i.api.Project(ctx, project.ID); err != nil {
		return false, unreadable(err)
	}
	return true, nil
}

// missing reports that a list of the right project, begun after since, lacks the instance of a silent kubelet.
func (i *Instances) missing(ctx context.Context, node *corev1.Node, since time.Time) (bool, *keepCause) {
	// A list fails outright without a role, so it shows absence even if the role comes and goes.
	if err := i.inv.List(ctx, since); err != nil {
		return false, unreadable(err)
	}
	if Cached(i.inv, node) != nil {
		return false, nil
	}
	if cause := i.checkProject(node, i.inv.Project().ID); cause != nil {
		return false, cause
	}
	if renewing, err := i.heartbeats.RenewingNow(ctx, node.Name); err != nil {
		return false, &keepCause{reasonUnavailable, fmt.Sprintf("its Lease cannot be read: %v", err)}
	} else if renewing {
		return false, &keepCause{reasonHeartbeat, "Oxide does not show its instance, but its kubelet still renews its Lease; check its providerID and the project"}
	}
	return true, nil
}

func (i *Instances) checkProject(node *corev1.Node, projectID string) *keepCause {
	if MatchedIn(node, projectID) {
		return nil
	}
	if matchedIn := node.Annotations[ProjectIDAnnotation]; matchedIn != "" {
		return &keepCause{reasonProject, fmt.Sprintf("it was matched in project %.36s, and the token now shows project %s; check the project and the token's silo", matchedIn, projectID)}
	}
	if nodes, err := i.nodes.List(labels.Everything()); err == nil && ProjectConfirmed(i.inv, nodes) {
		return nil
	}
	return &keepCause{reasonProject, fmt.Sprintf("no Node's instance is in project %s, so it may be the wrong one; check the project and the token's silo, or delete the Node by hand", projectID)}
}

// listedAfter is when a list must have begun to show absence: within maxAge, and after the Node.
func listedAfter(node *corev1.Node, now time.Time, maxAge time.Duration) time.Time {
	// The creation time is cut to the second.
	age := now.Sub(node.CreationTimestamp.Add(time.Second))
	return now.Add(-max(0, min(maxAge, age)))
}
