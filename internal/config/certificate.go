package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
)

// Certificate is a client certificate and its key, read again from their files when those change.
// Value returns the same pointer for as long as they do not.
type Certificate struct {
	reloading[*tls.Certificate]
}

// String keeps the key out of logs.
func (*Certificate) String() string { return "<certificate>" }

func certificateFromFiles(certFile, keyFile string) (*Certificate, error) {
	c := &Certificate{}
	err := c.load(certFile, func() (*tls.Certificate, error) {
		certPEM, certErr := readText(certFile)
		keyPEM, keyErr := readText(keyFile)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", certFile, keyFile, err)
		case c.value != nil && slices.EqualFunc(c.value.Certificate, pair.Certificate, bytes.Equal):
			return c.value, nil
		}
		return &pair, nil
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}
