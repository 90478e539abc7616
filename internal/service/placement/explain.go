package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
)

// maxNames is how many of the things in its way a Cause names.
const maxNames = 3

// Cause counts the Nodes that one thing rules out. A Node counts once, for the first rule that it breaks.
type Cause struct {
	Reason Reason
	// Port is the one that is taken, for a PortConflict.
	Port  port.Port
	Nodes int
	// With has the first few of the Owners, PortUsers or Selectors that are in the way, by name. More means that there are others.
	With []string
	More bool

	// private means that the Slot is, and daemonSet that one of those has the Port.
	private, daemonSet bool
}

// reject counts a Node that will not do, unless one has been found that will.
func (c *choice) reject(s *slotState, v verdict) {
	if c.node != nil {
		return
	}
	if v.until != nil && (c.retryAt.IsZero() || v.until.Before(c.retryAt)) {
		c.retryAt = *v.until
	}
	i, known := slices.BinarySearchFunc(c.ruledOut, v, func(cause Cause, v verdict) int {
		return cmp.Or(strings.Compare(string(cause.Reason), string(v.reason)), cmp.Compare(cause.Port, v.port))
	})
	if !known {
		c.ruledOut = slices.Insert(c.ruledOut, i, Cause{Reason: v.reason, Port: v.port, private: s.Private})
	}
	cause := &c.ruledOut[i]
	cause.Nodes, cause.daemonSet = cause.Nodes+1, cause.daemonSet || v.daemonSet
	cause.name(v.with)
	if v.reason == Selector && !known {
		for _, selector := range s.Selectors {
			cause.name(selector.String())
		}
	}
}

func (c *Cause) name(name string) {
	if i, known := slices.BinarySearch(c.With, name); !known && name != "" {
		c.With = slices.Insert(c.With, i, name)
		c.More = c.More || len(c.With) > maxNames
		c.With = c.With[:min(len(c.With), maxNames)]
	}
}

func (c Cause) String() string {
	says := wording[c.Reason].says
	switch {
	case c.Port != 0:
		says = "has " + c.Port.String()
	case c.Reason == PrivateBesidePublic && c.private:
		says = "holds a public address"
	case c.Reason == PrivateBesidePublic:
		says = "holds a private address"
	}
	verb, rest, _ := strings.Cut(says, " ")
	if c.Nodes > 1 {
		verb = cmp.Or(map[string]string{"is": "are", "has": "have", "does": "do"}[verb], strings.TrimSuffix(verb, "s"))
	}
	names := strings.Join(c.With, ", ")
	if c.More {
		names += " and more"
	}
	if names != "" {
		rest += " (" + names + ")"
	}
	return fmt.Sprintf("%d %s %s", c.Nodes, verb, rest)
}

// Warning says why the Slot has no good holder, and what would give it one. It says nothing while a Node is being
// freed for the Slot, or of a reserved port.
func (d Decision) Warning() (reasons.Warning, bool) {
	if !d.NoBetterNode || d.AwaitsRoom || d.Reason == PortReserved {
		return reasons.Warning{}, false
	}
	ruledOutBy := func(reason Reason) bool {
		return slices.ContainsFunc(d.RuledOut, func(c Cause) bool { return c.Reason == reason })
	}
	reason, nodes, causes := reasons.HolderUnfit, "other Node", d.RuledOut
	lead := fmt.Sprintf("The address stays on Node %s although %s", d.Node, d.Reason.Explain())
	switch {
	case d.Node == "":
		reason, lead, nodes = reasons.NoEligibleNode, "The address has no holder", "Node"
		if ruledOutBy(PortConflict) {
			reason = reasons.PortConflict
		} else if ruledOutBy(PrivateBesidePublic) {
			reason = reasons.PrivateBesidePublic
		}
	case d.Reason == PrivateBesidePublic:
		reason, lead = reasons.PrivateBesidePublic, "On Node "+d.Node+", the ports of a private floating IP answer on a public address too"
		causes = append(slices.Clip(causes), Cause{Reason: d.Reason})
	case d.Reason == PortConflict:
		reason = reasons.PortSharedWithOthers
		lead = fmt.Sprintf("The address stays on Node %s although %s has port %s there", d.Node, d.Conflict.With, d.Conflict.Port)
	case d.Reason.Dead() || d.Reason == NoEndpoint:
		reason = reasons.HolderDown
	}
	if d.TakesNoMore {
		lead = fmt.Sprintf("The new address cannot join the old one on Node %s, because %s", d.Node, d.Reason.Explain())
	}
	warning := reason.Warningf("%s. %s", lead, count(d.RuledOut, nodes))
	warning.Alternatives = remedies(causes)
	return warning, true
}

// count is such as "0 of 9 Nodes can take it: 7 are not Ready, 2 have TCP/443 (blog/web, shop/web)".
func count(causes []Cause, noun string) string {
	total, texts := 0, make([]string, len(causes))
	for i, cause := range causes {
		total, texts[i] = total+cause.Nodes, cause.String()
	}
	if total == 0 {
		return "There is no " + noun + " on Oxide"
	}
	if total > 1 {
		noun += "s"
	}
	return fmt.Sprintf("0 of %d %s can take it: %s", total, noun, strings.Join(texts, ", "))
}

func remedies(causes []Cause) string {
	var sentences []string
	add := func(remedy string) {
		if sentence := "Or " + remedy + "."; remedy != "" && !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
	}
	for _, cause := range causes {
		if cause.daemonSet {
			add("list the DaemonSet in loadBalancer.ignoreHostPortsOf, if it does not listen on its Node's own address")
		}
		add(wording[cause.Reason].remedy)
	}
	if slices.ContainsFunc(causes, func(c Cause) bool { return c.Reason == PortConflict || c.Reason == PrivateBesidePublic }) {
		add(reasons.UseSubnet)
	}
	return strings.Join(sentences, " ")
}
