package config

import (
	"strings"
	"testing"
)

func TestAMistypedHostIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"https://https://h": "scheme", "https:/h": "scheme", "HTTPS//h": "scheme", `"https://h"`: "quotes", "'h'": "quotes",
	} {
		if host, err := parseHost(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v, %v", text, host, err)
		}
	}
}
