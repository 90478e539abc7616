package firewall

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/oxidecomputer/oxide.go/oxide"
	"go4.org/netipx"

	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

// NIC is what rules can tell about a holder's primary NIC.
type NIC struct {
	// Instance and Subnet are names.
	Instance, Subnet string
	IPs              []netip.Addr
}

// Ruleset is a VPC's rules as they meet clients from outside the VPC.
type Ruleset struct {
	// rules has the weakest first.
	rules []*inboundRule
}

type inboundRule struct {
	oxideapi.FirewallRule
	sources *netipx.IPSet
}

// NewRuleset prepares rules for Review.
func NewRuleset(rules []oxideapi.FirewallRule) Ruleset {
	var set Ruleset
	for _, rule := range rules {
		if rule.Status != oxide.VpcFirewallRuleStatusEnabled || rule.Direction != oxide.VpcFirewallRuleDirectionInbound {
			continue
		}
		var sources netipx.IPSetBuilder
		if len(rule.Filters.Hosts) == 0 {
			sources.Complement()
		}
		for _, host := range rule.Filters.Hosts {
			// A host given by name is inside the VPC.
			if block := blockOf(host); block.IsValid() {
				sources.AddPrefix(block)
			}
		}
		set.rules = append(set.rules, &inboundRule{rule, built(&sources)})
	}
	// The lower number wins, and on a tie "deny", which sorts after "allow".
	slices.SortStableFunc(set.rules, func(a, b *inboundRule) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Action, b.Action))
	})
	return set
}

func blockOf(selector oxideapi.Selector) netip.Prefix {
	if ip, err := netip.ParseAddr(selector.Value); err == nil {
		return netip.PrefixFrom(ip, ip.BitLen())
	}
	block, _ := netip.ParsePrefix(selector.Value)
	return block.Masked()
}

// built ignores the builder's error, which only an invalid prefix causes.
func built(builder *netipx.IPSetBuilder) *netipx.IPSet {
	set, _ := builder.IPSet()
	return set
}

// on keeps the rules that apply to a NIC.
func (s Ruleset) on(nic NIC) (applied Ruleset) {
	for _, rule := range s.rules {
		if len(rule.Targets) == 0 || slices.ContainsFunc(rule.Targets, nic.is) {
			applied.rules = append(applied.rules, rule)
		}
	}
	return applied
}

func (nic NIC) is(target oxideapi.Selector) bool {
	switch target.Type {
	case oxide.VpcFirewallRuleTargetTypeVpc:
		// Oxide accepts no VPC here but the rule's own.
		return true
	case oxide.VpcFirewallRuleTargetTypeSubnet:
		return target.Value == nic.Subnet
	case oxide.VpcFirewallRuleTargetTypeInstance:
		return target.Value == nic.Instance
	default:
		return slices.ContainsFunc(nic.IPs, blockOf(target).Contains)
	}
}

func (r *inboundRule) covers(p port) bool {
	filters := r.Filters
	if len(filters.Protocols) == 0 {
		// Oxide then ignores the ports too.
		return true
	}
	named := func(protocol oxideapi.Protocol) bool { return strings.EqualFold(protocol.Type, string(p.protocol)) }
	return slices.ContainsFunc(filters.Protocols, named) && (len(filters.Ports) == 0 || slices.ContainsFunc(filters.Ports, p.within))
}

func (p port) within(portRange string) bool {
	from, to, _ := strings.Cut(portRange, "-")
	first, _ := strconv.Atoi(from)
	last, _ := strconv.Atoi(cmp.Or(to, from))
	return first <= int(p.number) && int(p.number) <= last
}

// access says which clients reach one port.
type access struct {
	// decided are the clients that some rule matches; the rest meet the implied deny.
	admitted, decided *netipx.IPSet
	allows, denies    []*inboundRule
}

// groupByRules groups the ports that meet the same rules, in order. Sets of clients
// are costly, and a Service with very many ports must not hold up the others.
func (s Ruleset) groupByRules(ports []port) (groups [][]port) {
	index := map[string]int{}
	for _, p := range ports {
		var met []byte
		for i, rule := range s.rules {
			if rule.covers(p) {
				met = fmt.Appendln(met, i)
			}
		}
		i, seen := index[string(met)]
		if !seen {
			i, index[string(met)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], p)
	}
	return groups
}

func (s Ruleset) access(p port) (a access) {
	var admitted, decided netipx.IPSetBuilder
	for _, rule := range s.rules {
		if !rule.covers(p) {
			continue
		}
		decided.AddSet(rule.sources)
		if rule.Action == oxide.VpcFirewallRuleActionAllow {
			admitted.AddSet(rule.sources)
			a.allows = append(a.allows, rule)
		} else {
			admitted.RemoveSet(rule.sources)
			a.denies = append(a.denies, rule)
		}
	}
	a.admitted, a.decided = built(&admitted), built(&decided)
	return a
}
