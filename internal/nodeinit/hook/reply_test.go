package hook

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestParseReply(t *testing.T) {
	for body, want := range map[string]Answer{
		`{"ready": true, "extra": 1}` + "\r\n":                            {Ready: true},
		`{"ready": false, "message": " a\nb ", "retryAfterSeconds": 2.5}`: {Message: "a b", RetryAfter: 2500 * time.Millisecond},
		`{"ready": false, "retryAfterSeconds": 1e300}`:                    {RetryAfter: maxRetryAfter},
		`{"ready": false, "retryAfterSeconds": -1}`:                       {},
	} {
		if got := parseReply([]byte(body)); got != want {
			t.Errorf("%s: got %+v", body, got)
		}
	}
	for _, body := range []string{
		``, `ok`, `null`, `{}`, `{"Ready": true}`, `{"ready": "true"}`, `{"ready": true} {"ready": false}`,
		`{"ready": true}` + strings.Repeat(" ", maxReplyBytes),
	} {
		if got := parseReply([]byte(body)); got.Ready || got.Err == nil {
			t.Errorf("%.40s: got %+v", body, got)
		}
	}
}

func FuzzParseReply(f *testing.F) {
	f.Add([]byte(`{"ready": true}`))
	f.Add([]byte(`{"ready": false, "message": "a\u0000\n", "retryAfterSeconds": 1e-9}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		got := parseReply(body)
		var fields map[string]json.RawMessage
		if got.Ready && (got.Err != nil || json.Unmarshal(body, &fields) != nil || string(fields["ready"]) != "true") {
			t.Fatalf("%q releases a Node", body)
		}
		if strings.ContainsAny(got.Message, "\x00\r\n") || utf8.RuneCountInString(got.Message) > maxMessageRunes {
			t.Fatalf("message %q", got.Message)
		}
		if got.RetryAfter != 0 && (got.RetryAfter < minRetryAfter || got.RetryAfter > maxRetryAfter) {
			t.Fatalf("retry after %v", got.RetryAfter)
		}
	})
}
