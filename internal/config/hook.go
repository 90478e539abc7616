package config

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// nodeIPStandIn takes the place of {nodeIP} in a parsed URL, whose host cannot have braces. It never resolves.
const nodeIPStandIn = "node-ip.invalid"

// nodeIPPlaceholder allows the brackets that a user may put round it for IPv6.
var nodeIPPlaceholder = regexp.MustCompile(`(?i)\[\{nodeIP\}\]|\{nodeIP\}`)

// Hook is the HTTP endpoint that says when a Node is ready.
type Hook struct {
	// URL is nil when there is no hook. Call URLFor.
	URL     *url.URL
	RootCAs *x509.CertPool
	// Token and Certificate are nil when the hook takes none.
	Token                  *Token
	Certificate            *Certificate
	Timeout, RetryInterval time.Duration
	// AllowedPrefixes are what the keys of the labels and taints in its replies may start with.
	AllowedPrefixes []string
}

// OnEachNode reports that the URL's host is {nodeIP}.
func (h Hook) OnEachNode() bool {
	return h.URL != nil && strings.Contains(h.URL.Host, nodeIPStandIn)
}

// URLFor returns the URL at which to ask about the Node with that address.
func (h Hook) URLFor(nodeIP netip.Addr) string {
	text := h.URL.String()
	if nodeIP.Is6() && h.URL.Hostname() == nodeIPStandIn {
		text = strings.Replace(text, nodeIPStandIn, "["+nodeIP.String()+"]", 1)
	}
	return strings.ReplaceAll(text, nodeIPStandIn, nodeIP.String())
}

// Origin returns the URL for a person to read, without the parts that could hold a secret. It is "" if there is no hook.
func (h Hook) Origin() string {
	if h.URL == nil {
		return ""
	}
	return h.URL.Scheme + "://" + strings.ReplaceAll(h.URL.Host, nodeIPStandIn, "{nodeIP}")
}

func parseHookURL(text string) (*url.URL, error) {
	parsed, err := parseURL(nodeIPPlaceholder.ReplaceAllString(text, nodeIPStandIn))
	if err != nil && strings.Contains(text, "{") {
		err = fmt.Errorf("%w; the only placeholder is {nodeIP}", err)
	}
	return parsed, err
}

// parsePrefix asks for the slash, since example.com alone would also allow example.com.evil/key.
func parsePrefix(text string) (string, error) {
	if !strings.Contains(text, "/") || len(validation.IsQualifiedName(text+"x")) > 0 {
		return "", fmt.Errorf("%q is not the start of a label's key, with its domain and slash, such as example.com/", text)
	}
	return text, nil
}
