package nodeinit

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

// Ephemeral IPs have no bulk read, so they are read again slowly: each Node's about every
// ephemeralMinAge, and in a large cluster about one Node's every ephemeralSpacing.
const (
	ephemeralMinAge  = 10 * time.Minute
	ephemeralSpacing = 3 * time.Second
)

type ephemeralIPs struct {
	ips []netip.Addr
	run inventory.Run
	due time.Time
}

// addresses returns what the Node's addresses should be. For a --node-ip that
// is not the instance's, it warns and returns nil.
func (s *nodeSync) addresses(ctx context.Context, cached *inventory.Instance) ([]corev1.NodeAddress, error) {
	instance, err := s.inv.WithNICs(ctx, cached.Id)
	switch {
	case err != nil:
		return nil, err
	case instance == nil:
		return nil, fmt.Errorf("instance %s has gone", cached.Name)
	case len(instance.NICs) == 0:
		return nil, fmt.Errorf("instance %s has no network interface", cached.Name)
	}
	if s.cfg.Nodes.ExternalAddresses {
		if err := s.readEphemeral(ctx, instance); err != nil {
			return nil, err
		}
	}
	addresses, err := instances.Addresses(s.node, instance, s.ephemeral.ips)
	if err != nil {
		s.warn(NodeIPWarning(instance, err))
	}
	return addresses, nil
}

func (s *nodeSync) readEphemeral(ctx context.Context, instance *inventory.Instance) error {
	now := time.Now()
	remember := func(ips []netip.Addr) {
		period := max(ephemeralMinAge, time.Duration(s.nodeCount())*ephemeralSpacing)
		s.ephemeral = ephemeralIPs{ips: ips, run: instance.Run(), due: now.Add(wait.Jitter(period/2, 2))}
	}
	switch {
	case s.ephemeral.due.IsZero() && instances.MatchedIn(s.node, instance.ProjectId) && !s.waits():
		// An earlier leader wrote these, so a restart need not cost a call per Node.
		remember(instances.IPs(s.node, corev1.NodeExternalIP))
	case now.After(s.ephemeral.due) || s.ephemeral.run != instance.Run():
		external, err := s.api.ExternalIPs(ctx, instance.Id)
		if oxideapi.IsNotFound(err) {
			// Let the cache learn of a deletion, so that this is not asked again.
			_ = s.inv.Refresh(ctx, now, instance.Id)
		}
		switch {
		case err == nil:
			remember(external.Ephemeral)
		case s.ephemeral.run == instance.Run():
			// A routine read can miss its turn. Retried, those of all Nodes would come together when an outage ends.
			remember(s.ephemeral.ips)
		default:
			return err
		}
	}
	s.again(s.ephemeral.due.Sub(now))
	return nil
}
