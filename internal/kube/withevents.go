package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// WithoutEvents returns a client that drops the events with that reason, and sends all others.
func WithoutEvents(client kubernetes.Interface, reason string) kubernetes.Interface {
	return wrappedClient{client, filteredCore{client.CoreV1(), reason}}
}

type filteredCore struct {
	typedcorev1.CoreV1Interface
	reason string
}

func (c filteredCore) Events(namespace string) typedcorev1.EventInterface {
	return filteredEvents{c.CoreV1Interface.Events(namespace), c.reason}
}

// filteredEvents overrides the calls that an event recorder makes: one for a new event, and one for a repeat.
type filteredEvents struct {
	typedcorev1.EventInterface
	reason string
}

func (e filteredEvents) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	if event.Reason == e.reason {
		return event, nil
	}
	return e.EventInterface.CreateWithEventNamespace(event) //nolint:staticcheck // client-go's recorder still calls it.
}

func (e filteredEvents) PatchWithEventNamespace(event *corev1.Event, data []byte) (*corev1.Event, error) {
	if event.Reason == e.reason {
		return event, nil
	}
	return e.EventInterface.PatchWithEventNamespace(event, data) //nolint:staticcheck // client-go's recorder still calls it.
}
