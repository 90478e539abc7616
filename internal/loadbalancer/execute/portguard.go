package execute

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan"
)

// socket is a port on an address that several Services' statuses may have: a holder's private one, or a shared subnet.
type socket struct {
	ip       string
	protocol corev1.Protocol
	port     int32
}

// portGuard is the last check that no two statuses have one port on one address. The plan sees to
// that too, but a job may write long after its plan was made, and a later plan cannot call it back.
type portGuard struct {
	services func() []*corev1.Service

	mu sync.Mutex
	// reserved are the sockets that writes under way are giving out.
	reserved []socket
}

// socketsIn returns what a status gives a Service, of the ports that it still has.
func socketsIn(service *corev1.Service, entries plan.Ingress) (sockets []socket) {
	for _, entry := range entries {
		for _, given := range entry.Ports {
			if slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == given.Port && p.Protocol == given.Protocol }) {
				sockets = append(sockets, socket{entry.IP, given.Protocol, given.Port})
			}
		}
	}
	return sockets
}

// reserve fails if the entries give the Service a socket that another has, or is being given.
// Otherwise no other Service gets those sockets until release, which must come after the write is in the cache.
func (g *portGuard) reserve(service *corev1.Service, entries plan.Ingress) (release func(), err error) {
	had := socketsIn(service, service.Status.LoadBalancer.Ingress)
	gained := slices.DeleteFunc(socketsIn(service, entries), func(s socket) bool { return slices.Contains(had, s) })
	if len(gained) == 0 {
		return func() {}, nil
	}
	isGained := func(s socket) bool { return slices.Contains(gained, s) }
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(g.reserved, isGained) {
		return nil, errOutdated
	}
	for _, other := range g.services() {
		if other.UID != service.UID && slices.ContainsFunc(socketsIn(other, other.Status.LoadBalancer.Ingress), isGained) {
			return nil, errOutdated
		}
	}
	g.reserved = append(g.reserved, gained...)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reserved = slices.DeleteFunc(g.reserved, isGained)
	}, nil
}
