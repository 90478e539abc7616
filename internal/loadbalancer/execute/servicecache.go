package execute

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/request"
)

const (
	// oursIndex files the Services that matter to us under its own name, so that a pass need not look at the rest.
	oursIndex = "oxide-load-balancer"
	// maxUnseenWrites is how far the informer may fall behind our writes before a pass plans from an old status.
	maxUnseenWrites = 8192
)

// ServiceCache is the informer's view of our Services, with our own writes that it has yet to show.
// Without those, the pass after a status write would see the old status, and give its ports to another Service.
type ServiceCache struct {
	cache cache.MutationCache
}

// NewServiceCache must be called before the informer starts.
func NewServiceCache(informer cache.TypedSharedIndexInformer[*corev1.Service]) (*ServiceCache, error) {
	err := informer.AddTypedIndexers(cache.TypedIndexers[*corev1.Service]{oursIndex: func(service *corev1.Service) ([]string, error) {
		if request.Matters(service) {
			return []string{oursIndex}, nil
		}
		return nil, nil
	}})
	options := cache.MutationCacheOptions{Indexer: informer.GetIndexer(), TTL: time.Hour, MaxCacheSize: maxUnseenWrites}
	return &ServiceCache{cache.NewIntegerResourceVersionMutationCacheWithOptions(klog.Background(), informer.GetStore(), options)}, err
}

// List returns the latest known version of each Service that matters to us.
func (c *ServiceCache) List() []*corev1.Service {
	// The only error is that of an unknown index.
	objects, _ := c.cache.ByIndex(oursIndex, oursIndex)
	services := make([]*corev1.Service, 0, len(objects))
	for _, object := range objects {
		if service, ok := object.(*corev1.Service); ok {
			services = append(services, service)
		}
	}
	return services
}

// saw records the API server's reply to one of our calls.
func (c *ServiceCache) saw(service *corev1.Service) { c.cache.Mutation(service) }

// latest returns the latest known version of a Service, which may be the one given.
func (c *ServiceCache) latest(service *corev1.Service) *corev1.Service {
	object, _, _ := c.cache.GetByKey(cache.MetaObjectToName(service).String())
	if known, ok := object.(*corev1.Service); ok && known.UID == service.UID {
		return known
	}
	return service
}
