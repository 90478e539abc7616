package harness

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// Events is the events of one object. Repeats are one entry with a Count.
type Events []corev1.Event

// WithReason keeps the events that have the reason.
func (events Events) WithReason(reason string) Events {
	return slices.DeleteFunc(slices.Clone(events), func(event corev1.Event) bool { return event.Reason != reason })
}

// Warnings keeps the events that are warnings.
func (events Events) Warnings() Events {
	return slices.DeleteFunc(slices.Clone(events), func(event corev1.Event) bool { return event.Type != corev1.EventTypeWarning })
}

func (events Events) String() string {
	var text strings.Builder
	for _, event := range events {
		fmt.Fprintf(&text, "\n  %s %s x%d on %s: %s", event.Type, event.Reason, event.Count, event.InvolvedObject.Name, event.Message)
	}
	return text.String()
}

func (e *Env) events(kind, namespace, name string) Events {
	e.T.Helper()
	selector := fields.Set{"involvedObject.kind": kind, "involvedObject.name": name}
	list, err := e.Kube.CoreV1().Events(namespace).List(e.T.Context(), metav1.ListOptions{FieldSelector: selector.String()})
	Must(e.T, err)
	// The API server's own check of cluster IPs and node ports can race with a new Service, and warn on it.
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool {
		return strings.HasSuffix(event.ReportingController, "allocator-repair-controller")
	})
}

// NodeEvents returns a Node's events.
func (e *Env) NodeEvents(name string) Events {
	e.T.Helper()
	return e.events("Node", metav1.NamespaceDefault, name)
}

// ServiceEvents returns a Service's events.
func (e *Env) ServiceEvents(key string) Events {
	e.T.Helper()
	namespace, name := splitKey(key)
	return e.events("Service", namespace, name)
}

// WaitNodeEvent waits for an event on a Node with the reason and each of parts in its message.
func (e *Env) WaitNodeEvent(name, reason string, parts ...string) corev1.Event {
	e.T.Helper()
	return e.waitEvent(e.NodeEvents, name, reason, parts)
}

// WaitServiceEvent waits for an event on a Service with the reason and each of parts in its message.
func (e *Env) WaitServiceEvent(key, reason string, parts ...string) corev1.Event {
	e.T.Helper()
	return e.waitEvent(e.ServiceEvents, key, reason, parts)
}

func (e *Env) waitEvent(list func(string) Events, object, reason string, parts []string) (found corev1.Event) {
	e.T.Helper()
	Eventually(e.T, fmt.Sprintf("event %s %q on %s", reason, parts, object), func() error {
		events := list(object)
		for _, event := range events.WithReason(reason) {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(event.Message, part) }) {
				found = event
				return nil
			}
		}
		return fmt.Errorf("there are %d others%s", len(events), events)
	})
	return found
}
