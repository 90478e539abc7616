// Package loadbalancer gives LoadBalancer Services their addresses. One loop
// parses every Service, surveys the project's addresses and places them, all
// without a call; jobs then apply what it decided.
package loadbalancer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/firewall"
	"github.com/oxideccm/oxide-ccm/internal/heartbeat"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

const (
	// idlePass is the longest time between passes.
	idlePass = 5 * time.Second
	// listEvery bounds how long a change made by hand in Oxide goes unseen.
	listEvery     = 15 * time.Second
	listRetry     = 2 * time.Second
	idleListEvery = time.Minute
)

// Dependencies are what a Controller works with.
type Dependencies struct {
	Config     *config.Config
	Client     kubernetes.Interface
	Informers  informers.SharedInformerFactory
	API        *oxideapi.Client
	Inventory  *inventory.Inventory
	Heartbeats *heartbeat.Tracker
	Events     *kube.Reporter
	// OnExposures is told where every Service is after each pass. It must not block.
	OnExposures func([]firewall.Exposure)
}

// Controller is the only writer of a live Service's status.
type Controller struct {
	settings    config.LoadBalancer
	cluster     string
	client      kubernetes.Interface
	api         *oxideapi.Client
	inv         *inventory.Inventory
	heartbeats  *heartbeat.Tracker
	events      *kube.Reporter
	onExposures func([]firewall.Exposure)
	caches      caches

	book      *book
	statuses  *statusWriter
	shuns     shuns
	lookups   singleflight.Group
	borrowing sync.Mutex

	wake kube.Signal
	// inUse is true while there is a Service to look after.
	inUse      atomic.Bool
	listSooner kube.Signal
	last       atomic.Pointer[outcome]
	// planning is true during a pass, and missed holds the Nodes and instances that changed meanwhile.
	planning atomic.Bool
	missed   sync.Map
	// finishing holds the UIDs of Services whose deletion we have taken over.
	finishing sync.Map

	// The rest belongs to the planning loop.
	jobs       *jobs
	remembered map[owner]*memory
	started    time.Time
}

// New returns a Controller. It must be called before the informers start.
func New(d Dependencies) (*Controller, error) {
	ctl := &Controller{
		settings: d.Config.LoadBalancer, cluster: d.Config.ClusterID, client: d.Client, api: d.API, inv: d.Inventory,
		heartbeats: d.Heartbeats, events: d.Events, onExposures: d.OnExposures,
		book:     newBook(d.API, d.Config.ClusterID),
		statuses: newStatusWriter(d.Client),
		shuns:    newShuns(), wake: kube.NewSignal(), listSooner: kube.NewSignal(),
	}
	ctl.statuses.cached = ctl.cachedServices
	ctl.jobs = newJobs(ctl.wake)
	ctl.last.Store(&outcome{})
	if err := ctl.watch(d.Informers); err != nil {
		return nil, fmt.Errorf("watching Services: %w", err)
	}
	return ctl, nil
}

// Run works until ctx ends, and returns once the jobs under way have.
func (ctl *Controller) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), ctl.caches.synced...) {
		return
	}
	ctl.started = time.Now()
	go ctl.keepListing(ctx)
	for ctx.Err() == nil {
		began := time.Now()
		ctl.pass(ctx, began)
		// Resting lets a burst of events share a pass, and caps the loop's share of a core.
		time.Sleep(min(max(2*time.Millisecond, 3*time.Since(began)), 100*time.Millisecond))
		ctl.wake.Wait(ctx, time.Until(ctl.jobs.next))
	}
	ctl.jobs.group.Wait()
}

func (ctl *Controller) pass(ctx context.Context, began time.Time) {
	ctl.planning.Store(true)
	ctl.jobs.begin(idlePass)
	w := ctl.read()
	inUse := len(w.live)+len(w.dying) > 0
	ctl.inv.SetFastPoll(len(w.live) > 0)
	if ctl.inUse.Swap(inUse) != inUse {
		ctl.listSooner.Send()
	}

	result := &outcome{began: began, doubt: ctl.doubt(w)}
	if result.doubt == nil {
		claims, releases := ctl.plan(ctx, w)
		ctl.jobs.end()
		result.busy, result.watched = ctl.busyOwners(releases), w.watched(claims)
		ctl.onExposures(w.exposures(claims))
	} else {
		w.standStill(result.doubt)
	}
	for _, services := range [][]*service{w.live, w.dying} {
		for _, s := range services {
			ctl.events.Standing(s.Service, s.warnings...)
		}
	}
	ctl.last.Store(result)
	ctl.planning.Store(false)
	ctl.catchUp()
}

// keepListing reads the project's addresses, which is how drift and orphans are found.
func (ctl *Controller) keepListing(ctx context.Context) {
	var listedAt time.Time
	for ctx.Err() == nil {
		every := idleListEvery
		if ctl.inUse.Load() {
			every = listEvery
		}
		project := ctl.inv.Project().ID
		if early := time.Until(listedAt.Add(every)); project == "" || early > 0 && project == ctl.book.project() {
			ctl.listSooner.Wait(ctx, max(early, listRetry))
			continue
		}
		start := time.Now()
		err := ctl.refreshBook(ctx, start)
		if err == nil {
			listedAt = start
		} else if ctx.Err() == nil {
			klog.ErrorS(err, "Cannot list the project's addresses; will retry")
			ctl.listSooner.Wait(ctx, 2*listRetry)
		}
	}
}

func (ctl *Controller) note(services []*service, reason, format string, args ...any) {
	for _, s := range services {
		ctl.events.Note(s.Service, reason, fmt.Sprintf(format, args...))
	}
}
