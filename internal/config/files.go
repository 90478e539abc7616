package config

import (
	"crypto/x509"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/client-go/util/cert"
)

const maxFileBytes = 1 << 20

// asUTF8 drops a byte order mark, and decodes UTF-16 if there is one for that.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// readText returns a file as UTF-8 with no byte order mark.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(asUTF8(file), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return text, nil
}

func readCAs(path string) (*x509.CertPool, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	pool, err := cert.NewPoolFromBytes(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a PEM certificate file: %w", path, err)
	}
	return pool, nil
}
