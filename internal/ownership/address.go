package ownership

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

const (
	// OxideCCMDescription is the description that Oxide's own CCM gives its floating IPs.
	OxideCCMDescription = "Managed by oxide-cloud-controller-manager."
	// MaxDescriptionLength is Oxide's limit.
	MaxDescriptionLength = 512
	// markOpening begins a mark of any cluster and any format version.
	markOpening = "[oxide-ccm/"
)

var addressMarkPattern = regexp.MustCompile(
	` ?\[oxide-ccm/v1 cluster=([^ \]]+) (service|shared)=([^ /\]]+)/([^ \]]+)( retain)?( borrowed)?(?: despite=([^ \]]+))?\]`)

// Owner is whom an address belongs to: a Service, or a shared-ip key, in one namespace.
type Owner struct {
	Namespace, Name string
	// Shared means that Name is a shared-ip key.
	Shared bool
}

// ServiceOwner returns the Owner of the addresses that a Service has to itself.
func ServiceOwner(service *corev1.Service) Owner {
	return Owner{Namespace: service.Namespace, Name: service.Name}
}

func (o Owner) String() string {
	if o.Shared {
		return fmt.Sprintf("%s/%s (shared-ip)", o.Namespace, o.Name)
	}
	return o.Namespace + "/" + o.Name
}

// AddressMark is the mark in the description of a floating IP or an external subnet.
type AddressMark struct {
	ClusterID string
	Owner     Owner
	// Retain keeps the address when its owner is deleted.
	Retain bool
	// Borrowed means that the user made the address, so it is given back and never deleted.
	Borrowed bool
	// IgnoredIP is a spec.loadBalancerIP that Oxide's own CCM ignored when it made the address.
	// We go on ignoring it, or the migration would change the Service's address.
	IgnoredIP netip.Addr
}

// ParseAddressMark finds the mark in a description. One that has two marks,
// or a mark that this release does not fully understand, has no owner.
func ParseAddressMark(description string) (AddressMark, bool) {
	match := addressMarkPattern.FindStringSubmatch(description)
	if match == nil || strings.Count(description, markOpening) > 1 {
		return AddressMark{}, false
	}
	name, err := url.QueryUnescape(match[4])
	if err != nil {
		return AddressMark{}, false
	}
	ignoredIP, _ := netip.ParseAddr(match[7])
	return AddressMark{
		ClusterID: match[1], Owner: Owner{Namespace: match[3], Name: name, Shared: match[2] == "shared"},
		Retain: match[5] != "", Borrowed: match[6] != "", IgnoredIP: ignoredIP,
	}, true
}

func (m AddressMark) String() string {
	kind := "service"
	if m.Owner.Shared {
		kind = "shared"
	}
	text := fmt.Sprintf("%sv1 cluster=%s %s=%s/%s", markOpening, m.ClusterID, kind, m.Owner.Namespace, url.QueryEscape(m.Owner.Name))
	if m.Retain {
		text += " retain"
	}
	if m.Borrowed {
		text += " borrowed"
	}
	if m.IgnoredIP.IsValid() {
		text += " despite=" + m.IgnoredIP.String()
	}
	return text + "]"
}

// AddTo returns the description with this mark in place of any other. The user's words stay.
func (m AddressMark) AddTo(description string) string {
	if rest := WithoutMark(description); strings.TrimSpace(rest) != "" {
		return rest + " " + m.String()
	}
	return m.String()
}

// WithoutMark returns an address's description as the user wrote it.
func WithoutMark(description string) string {
	return addressMarkPattern.ReplaceAllString(description, "")
}

// OwnedByACCM reports that some cluster's CCM, ours of any release or Oxide's own, has marked the description.
func OwnedByACCM(description string) bool {
	return strings.Contains(description, markOpening) || description == OxideCCMDescription
}

// AddressName returns the name for a new address. Every try at one allocation gets the same name, so
// if a reply is lost, the next try finds the first address and does not make a second.
func AddressName(clusterID string, owner Owner, wanted oxideapi.Allocation, taken func(name string) bool) string {
	identity := fmt.Sprintf("%q %t %s %s %q", clusterID, owner.Shared, wanted.Version, wanted.IP, wanted.Pool)
	return FreeName(owner.Namespace+"/"+owner.Name, identity, taken)
}
