package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

var poolNoun = map[oxideapi.Kind]string{oxideapi.FloatingIP: "IP pool", oxideapi.ExternalSubnet: "subnet pool"}

func (s *session) checkPools(ctx context.Context) (findings []Finding) {
	s.pools, s.linked = map[address.PoolKey]oxideapi.Pool{}, map[oxideapi.Kind][]oxideapi.Pool{}
	for _, kind := range oxideapi.Kinds {
		findings = append(findings, s.listPools(ctx, kind))
		users := s.poolUsers(kind)
		for _, name := range slices.Sorted(maps.Keys(users)) {
			findings = append(findings, s.viewPool(ctx, poolNoun[kind], name, users[name], kind))
		}
	}
	for _, rule := range s.cfg.LoadBalancer.Pools {
		findings = append(findings, s.viewPool(ctx, "pool", rule.Name, []string{"loadBalancer.pools"}, oxideapi.Kinds...))
	}
	return findings
}

func (s *session) listPools(ctx context.Context, kind oxideapi.Kind) Finding {
	noun := poolNoun[kind]
	pools, err := s.api.Pools(ctx, kind)
	switch {
	case oxideapi.IsDenied(err):
		return skip("NotListable", "Listing %ss takes the silo viewer role, which the controller does not need", noun)
	case err != nil:
		return unreadable("the "+noun+"s", err)
	}
	s.linked[kind] = pools
	var defaults []string
	for _, pool := range pools {
		if pool.Default {
			defaults = append(defaults, fmt.Sprintf("%s (IP%s)", pool.Name, pool.Version))
		}
	}
	switch {
	case len(defaults) > 0:
		return ok("Listed", "Linked %ss: %d; default: %s", noun, len(pools), firstFew(defaults))
	case kind == oxideapi.ExternalSubnet:
		return ok("Listed", "Linked %ss: %d; none is the default", noun, len(pools))
	}
	return warn("NoDefaultPool", "The silo has no default IP pool, so a Service gets an address only if it names a pool").
		withRemedy(linkDefaultPool)
}

const linkDefaultPool = "Have the rack's operator make a pool the silo's default, or name one in the Service's annotations."

// poolUsers has, for each pool that a Service or loadBalancer.defaults names, who does.
func (s *session) poolUsers(kind oxideapi.Kind) map[string][]string {
	users, defaults := map[string][]string{}, s.cfg.LoadBalancer.Defaults.FloatingIPPools
	if kind == oxideapi.ExternalSubnet {
		defaults = s.cfg.LoadBalancer.Defaults.SubnetPools
	}
	for _, name := range defaults {
		users[name] = []string{"loadBalancer.defaults"}
	}
	for _, service := range s.cluster().served() {
		if asked, err := request.Parse(service); err == nil && asked.Kind == kind {
			for _, name := range asked.Pools {
				users[name] = append(users[name], nameOf(service))
			}
		}
	}
	return users
}

// viewPool reads the first pool of that name among the kinds.
func (s *session) viewPool(ctx context.Context, noun, name string, users []string, kinds ...oxideapi.Kind) Finding {
	subject, namedBy := noun+" "+name, "named by "+firstFew(users)
	for _, kind := range kinds {
		pool, err := s.api.Addresses(kind).Pool(ctx, name)
		if oxideapi.IsNotFound(err) {
			continue
		} else if err != nil {
			return unreadable(subject, err)
		}
		s.pools[address.PoolKey{Kind: kind, NameOrID: name}] = pool
		switch {
		case pool.Hidden:
			return skip("NotViewable", "Viewing a subnet pool takes the silo viewer role, which the controller does not need; %s", namedBy).
				about(subject)
		case pool.Multicast:
			return fail("MulticastPool", "It is a multicast pool, whose addresses no Service can use; %s", namedBy).
				withRemedy("Name a unicast pool.").about(subject)
		}
		return ok("Linked", "It is an IP%s %s, linked to the silo; %s", pool.Version, poolNoun[kind], namedBy).about(subject)
	}
	return fail("PoolNotFound", "It does not exist or is not linked to the silo; %s", namedBy).
		withRemedy("Correct the name, or have the rack's operator link the pool to the silo.").about(subject)
}

// lacksDefaultPool is false when the pools could not be listed.
func (s *session) lacksDefaultPool(kind oxideapi.Kind, version oxideapi.Family) bool {
	pools, listed := s.linked[kind]
	return listed && !slices.ContainsFunc(pools, func(pool oxideapi.Pool) bool { return pool.Default && pool.Version == version })
}
