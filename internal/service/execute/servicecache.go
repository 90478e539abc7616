package execute

import (
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// oursIndex files the Services that matter to us under its own name, so that a pass need not look at the rest.
const oursIndex = "oxide-load-balancer"

// ServiceCache is the informer's view of our Services, with our own writes that it has yet to show.
// Without those, the pass after a status write would see the old status, and give its ports to another Service.
type ServiceCache struct {
	informer cache.TypedIndexer[*corev1.Service]

	mu sync.Mutex
	// replies are the API server's, while they are newer than the informer's copy.
	replies map[cache.ObjectName]*corev1.Service
}

// NewServiceCache must be called before the informer starts.
func NewServiceCache(informer cache.TypedSharedIndexInformer[*corev1.Service]) (*ServiceCache, error) {
	err := informer.AddTypedIndexers(cache.TypedIndexers[*corev1.Service]{
		oursIndex: func(service *corev1.Service) ([]string, error) {
			if request.Matters(service) {
				return []string{oursIndex}, nil
			}
			return nil, nil
		},
	})
	return &ServiceCache{informer: informer.GetTypedIndexer(), replies: map[cache.ObjectName]*corev1.Service{}}, err
}

// List returns the latest known version of each Service that matters to us. It drops the replies that the informer has caught up with.
func (c *ServiceCache) List() []*corev1.Service {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.replies, func(name cache.ObjectName, reply *corev1.Service) bool {
		informed := c.informed(name)
		return informed == nil || newer(informed, reply) == informed
	})
	// The only error is that of an unknown index.
	services, _ := c.informer.ByTypedIndex(oursIndex, oursIndex)
	for i, service := range services {
		services[i] = newer(service, c.replies[cache.MetaObjectToName(service)])
	}
	return services
}

func (c *ServiceCache) informed(name cache.ObjectName) *corev1.Service {
	object, _, _ := c.informer.GetByKey(name.String())
	service, _ := object.(*corev1.Service)
	return service
}

// saw records the API server's reply to one of our calls.
func (c *ServiceCache) saw(service *corev1.Service) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := cache.MetaObjectToName(service)
	c.replies[name] = newer(service, c.replies[name])
}

// latest returns the latest known version of a Service, which may be the one given.
func (c *ServiceCache) latest(service *corev1.Service) *corev1.Service {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := cache.MetaObjectToName(service)
	return newer(newer(service, c.informed(name)), c.replies[name])
}

// newer returns the first unless the second, which may be nil, is a later version.
func newer(first, second *corev1.Service) *corev1.Service {
	if second == nil {
		return first
	}
	if order, _ := resourceversion.CompareResourceVersion(second.ResourceVersion, first.ResourceVersion); order > 0 {
		return second
	}
	return first
}
