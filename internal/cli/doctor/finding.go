package doctor

import (
	"fmt"

	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/firewall"
)

// Status is the outcome of a check for one subject.
type Status string

// The statuses. Only Fail affects the exit code.
const (
	OK   Status = "ok"
	Skip Status = "skip"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Finding is one row of a Report.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	// Subject is a Node, a Service, a pool or the like; empty for the check as a whole.
	Subject string `json:"subject,omitempty"`
	// Reason is stable. Where the controller would record an event, it is that event's.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Remedy is set on every Warn and Fail.
	Remedy string `json:"remedy,omitempty"`
}

func ok(reason, format string, args ...any) Finding {
	return Finding{Status: OK, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func skip(reason, format string, args ...any) Finding {
	return Finding{Status: Skip, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// problem lacks its remedy, which withRemedy supplies.
type problem Finding

func warn(reason, format string, args ...any) problem {
	return problem{Status: Warn, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func fail(reason, format string, args ...any) problem {
	return problem{Status: Fail, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p problem) withRemedy(remedy string) Finding {
	p.Remedy = remedy
	return Finding(p)
}

func (f Finding) about(subject string) Finding {
	f.Subject = subject
	return f
}

// orElse returns the findings, or if there are none, the one that says so.
func orElse(findings []Finding, none Finding) []Finding {
	if len(findings) == 0 {
		return []Finding{none}
	}
	return findings
}

// unreadable is the failure of a read from Oxide that the earlier checks gave reason to expect to work.
func unreadable(what string, err error) Finding {
	p := fail("Unreadable", "Cannot read %s: %v", what, err)
	if oxideapi.IsDenied(err) || oxideapi.IsNotFound(err) {
		return p.withRemedy("Check that the token is valid and that its user has a role on the project.")
	}
	return p.withRemedy("Run doctor again. If this lasts, give the rack's operator the request ID.")
}

// fromWarning turns what a controller would say in an event into a Finding.
func fromWarning(subject string, warning reasons.Warning) Finding {
	status := Warn
	if warning.Reason.Severity == reasons.Fail {
		status = Fail
	}
	return Finding{Status: status, Subject: subject, Reason: warning.Reason.Name, Message: warning.Particulars(), Remedy: warning.Remedy()}
}

// firstFew lists the first few of the names.
func firstFew(names []string) string { return firewall.FirstOf(names, 3) }
