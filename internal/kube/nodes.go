// Package kube holds the few Kubernetes helpers that our controllers share.
package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/utils/ptr"
)

// HasTaint reports whether the Node has a taint with that key.
func HasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// Uninitialized reports whether the Node still waits for its cloud provider.
func Uninitialized(node *corev1.Node) bool {
	return HasTaint(node, cloudapi.TaintExternalCloudProvider)
}

// Condition returns the Node's condition of that type, or the zero value.
func Condition(node *corev1.Node, conditionType corev1.NodeConditionType) corev1.NodeCondition {
	_, condition := nodeutil.GetNodeCondition(&node.Status, conditionType)
	return ptr.Deref(condition, corev1.NodeCondition{})
}

// Ready reports whether the Node's Ready condition is True.
func Ready(node *corev1.Node) bool {
	return Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// ControlPlaneLabel marks the Nodes that run an API server. Its value differs between distributions.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// IsControlPlane reports whether the Node has the ControlPlaneLabel.
func IsControlPlane(node *corev1.Node) bool {
	_, labelled := node.Labels[ControlPlaneLabel]
	return labelled
}

// RouteCreated is the reason of NetworkUnavailable=False once a Node has its pod routes, as with upstream's route controller.
const RouteCreated = "RouteCreated"
