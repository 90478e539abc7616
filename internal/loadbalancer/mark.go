package loadbalancer

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/ownership"
)

const (
	// markOpening begins a mark of any cluster and any version.
	markOpening = "[oxide-ccm/"
	// legacyDescription is what Oxide's own CCM gives its floating IPs.
	legacyDescription    = "Managed by oxide-cloud-controller-manager."
	maxDescriptionLength = 512
)

var markPattern = regexp.MustCompile(` ?\[oxide-ccm/v1 cluster=([^ \]]+) (service|shared)=([^ /\]]+)/([^ \]]+)( retain)?( borrowed)?(?: despite=([^ \]]+))?\]`)

// owner is a Service, or a shared-ip key, in one namespace.
type owner struct {
	namespace, name string
	shared          bool
}

func ownerOf(service *corev1.Service) owner {
	return owner{namespace: service.Namespace, name: service.Name}
}

// owner returns whose addresses a Service with this Request uses.
func (r Request) owner(service *corev1.Service) owner {
	if r.SharedKey != "" {
		return owner{namespace: service.Namespace, name: r.SharedKey, shared: true}
	}
	return ownerOf(service)
}

func (o owner) String() string {
	if o.shared {
		return fmt.Sprintf("%s/%s (shared-ip)", o.namespace, o.name)
	}
	return o.namespace + "/" + o.name
}

// mark is our proof of ownership, kept in an address's description. Every later release must read it.
type mark struct {
	cluster string
	owner   owner
	// retain keeps the address when its owner goes.
	retain bool
	// borrowed means that the user made it, so it is given back and never deleted.
	borrowed bool
	// despite is a spec.loadBalancerIP that Oxide's own CCM had ignored. Heeding it now would change the address.
	despite netip.Addr
}

func parseMark(description string) (mark, bool) {
	match := markPattern.FindStringSubmatch(description)
	if match == nil || strings.Count(description, markOpening) > 1 {
		return mark{}, false
	}
	name, err := url.QueryUnescape(match[4])
	if err != nil {
		return mark{}, false
	}
	despite, _ := netip.ParseAddr(match[7])
	return mark{
		cluster: match[1], owner: owner{namespace: match[3], name: name, shared: match[2] == "shared"},
		retain: match[5] != "", borrowed: match[6] != "", despite: despite,
	}, true
}

func (m mark) String() string {
	kind := "service"
	if m.owner.shared {
		kind = "shared"
	}
	text := fmt.Sprintf("%sv1 cluster=%s %s=%s/%s", markOpening, m.cluster, kind, m.owner.namespace, url.QueryEscape(m.owner.name))
	if m.retain {
		text += " retain"
	}
	if m.borrowed {
		text += " borrowed"
	}
	if m.despite.IsValid() {
		text += " despite=" + m.despite.String()
	}
	return text + "]"
}

// on returns the description with this mark in place of any other. The user's words stay.
func (m mark) on(description string) string {
	if rest := unmarked(description); strings.TrimSpace(rest) != "" {
		return rest + " " + m.String()
	}
	return m.String()
}

func unmarked(description string) string {
	return markPattern.ReplaceAllString(description, "")
}

// addressName gives the same name to every try at one allocation, so that a
// lost reply cannot double it, and different names to different owners.
func addressName(cluster string, o owner, w want, taken func(name string) bool) string {
	return ownership.FreeName(o.namespace+"/"+o.name, fmt.Sprintf("%q %t %s %s %q", cluster, o.shared, w.family, w.ip, w.pool), taken)
}
