package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fileKey names the file as a whole in a Problem.
const fileKey = "--cloud-config"

// Load reads the file at path, if any, and then the variables, which beat it.
// The error is a Problems that lists everything wrong.
func Load(path string, getenv func(string) string) (*Config, error) {
	d := newDraft()
	c, problems := d.Config, decodeFile(path, d.schema())
	problems = append(problems, assign("oxide.caFile", d.caFile, &c.Oxide.RootCAs, readCAs)...)
	for _, gate := range d.checkGates(&problems) {
		problems = append(problems, gate.readFiles()...)
		c.NodeInit.Gates = append(c.NodeInit.Gates, gate.Gate)
	}

	variable := func(name string) string {
		// A Secret made from a file carries the file's byte order mark into a variable. Reading a string cannot fail.
		text, _ := io.ReadAll(asUTF8(strings.NewReader(getenv(name))))
		return strings.TrimSpace(string(text))
	}
	c.NodeName = variable("NODE_NAME")
	problems = append(problems, assign("OXIDE_HOST", variable("OXIDE_HOST"), &c.Oxide.Host, parseHost)...)
	problems = append(problems, assign("OXIDE_PROJECT", variable("OXIDE_PROJECT"), &c.Oxide.Project, ParseNameOrID)...)
	switch {
	case variable("OXIDE_TOKEN_FILE") != "":
		problems = append(problems, assign("OXIDE_TOKEN_FILE", variable("OXIDE_TOKEN_FILE"), &c.Oxide.Token, TokenFromFile)...)
	case variable("OXIDE_TOKEN") != "":
		problems = append(problems, assign("OXIDE_TOKEN", variable("OXIDE_TOKEN"), &c.Oxide.Token, FixedToken)...)
	default:
		problems = append(problems, assign("oxide.tokenFile", d.tokenFile, &c.Oxide.Token, TokenFromFile)...)
	}

	problems.requireCredentials(c.Oxide)
	if len(problems) > 0 {
		return nil, problems
	}
	c.reserveProbedPorts()
	site := siteLabel(c.Oxide.Host.Hostname())
	c.Nodes.Region, c.Nodes.Zone = cmp.Or(c.Nodes.Region, site), cmp.Or(c.Nodes.Zone, site)
	return c, nil
}

// Validate checks the file at path by itself. It reads neither a variable nor any file that the
// config names, so the Config that it returns has no credentials. The error is a Problems.
func Validate(path string) (*Config, error) {
	d := newDraft()
	problems := decodeFile(path, d.schema())
	for _, gate := range d.checkGates(&problems) {
		d.NodeInit.Gates = append(d.NodeInit.Gates, gate.Gate)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return d.Config, nil
}

// decodeFile gives the file at path, if any, to the schema.
func decodeFile(path string, schema field) Problems {
	if path == "" {
		return nil
	}
	text, err := readText(path)
	if err != nil {
		return problem(fileKey, err)
	}
	document, err := parseDocument(text)
	if err != nil {
		return problem(fileKey, fmt.Errorf("%s: %w", path, err))
	}
	if document == nil {
		return nil
	}
	return append(newTagFinder(text).find("", document), schema.decode("", document)...)
}

// parseDocument returns the text's one YAML document, or nil if it has none.
func parseDocument(text []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document; merge them into one", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// requireCredentials reports what is missing, unless it was given and already found wrong.
func (p *Problems) requireCredentials(o Oxide) {
	require := func(missing bool, key string, variables ...string) {
		if missing && !p.mention(append(variables, key, fileKey)...) {
			p.add(key, fmt.Errorf("is required; set it or %s", strings.Join(variables, " or ")))
		}
	}
	require(o.Host == nil, "oxide.host", "OXIDE_HOST")
	require(o.Project == "", "oxide.project", "OXIDE_PROJECT")
	require(o.Token == nil, "oxide.tokenFile", "OXIDE_TOKEN_FILE", "OXIDE_TOKEN")
}

// IsConfidential reports whether what is sent to the URL stays off the wire in the clear.
func IsConfidential(u *url.URL) bool {
	ip, err := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || strings.EqualFold(u.Hostname(), "localhost") || err == nil && ip.IsLoopback()
}
