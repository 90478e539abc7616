//go:build cluster

package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

// Authority is a throw-away certificate authority.
type Authority struct {
	// PEM is its certificate.
	PEM []byte

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

type keyPair struct{ cert, key []byte }

func newAuthority(t *testing.T) *Authority {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	root, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "oxide-ccm-e2e"}, key)
	harness.Must(t, err)
	encoded, err := cert.EncodeCertificates(root)
	harness.Must(t, err)
	return &Authority{PEM: encoded, cert: root, key: key}
}

// issue signs a certificate for a Kubernetes user that is also good for serving at the control plane's addresses.
func (a *Authority) issue(t *testing.T, user string, groups ...string) keyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		IPAddresses: []net.IP{net.ParseIP(ControlPlaneIP), net.ParseIP(apiClusterIP), net.ParseIP(oxideIP)},
		DNSNames:    []string{"kubernetes"},
		NotBefore:   a.cert.NotBefore,
		NotAfter:    a.cert.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, a.cert, key.Public(), a.key)
	harness.Must(t, err)
	var pair keyPair
	pair.cert, err = cert.EncodeCertificates(&x509.Certificate{Raw: der})
	harness.Must(t, err)
	pair.key, err = keyutil.MarshalPrivateKeyToPEM(key)
	harness.Must(t, err)
	return pair
}

func (a *Authority) serverTLS(t *testing.T) *tls.Config {
	t.Helper()
	pair := a.issue(t, "server")
	certificate, err := tls.X509KeyPair(pair.cert, pair.key)
	harness.Must(t, err)
	return &tls.Config{Certificates: []tls.Certificate{certificate}}
}
