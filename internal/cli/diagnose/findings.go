package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"
)

// The severities of a finding.
const (
	SeverityProblem = "problem"
	SeverityUnknown = "unknown" // a check could not be made
	SeverityNote    = "note"    // does not fail the command
)

// namedServices is how many of the services that a finding affects it names.
const namedServices = 3

// Finding is one thing that is wrong or could not be checked, with its fix.
type Finding struct {
	Severity string `json:"severity"`
	Check    string `json:"check"`
	Message  string `json:"message"`
	Fix      string `json:"fix"`

	cause    survey.Cause
	affected []model.Key
	ofOne    bool // the message is about the first of those, and not about the cause itself
}

// report collects findings under the name of the check that is running. It keeps one finding for one cause.
type report struct {
	check    string
	findings []Finding
}

func (r *report) add(severity, fix, message string) *Finding {
	r.findings = append(r.findings, Finding{Severity: severity, Check: r.check, Message: message, Fix: fix})
	return &r.findings[len(r.findings)-1]
}

func (r *report) problem(fix, format string, args ...any) {
	r.add(SeverityProblem, fix, fmt.Sprintf(format, args...))
}

func (r *report) unknown(fix, format string, args ...any) {
	r.add(SeverityUnknown, fix, fmt.Sprintf(format, args...))
}

func (r *report) note(fix, format string, args ...any) {
	r.add(SeverityNote, fix, fmt.Sprintf(format, args...))
}

// findingFor returns the finding that has a cause, or nil.
func (r *report) findingFor(cause survey.Cause) *Finding {
	i := slices.IndexFunc(r.findings, func(finding Finding) bool { return finding.cause == cause })
	if i < 0 || cause == "" {
		return nil
	}
	return &r.findings[i]
}

// symptom reports a problem of the whole cluster. A further symptom of the same cause joins the first.
func (r *report) symptom(cause survey.Cause, fix, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	known := r.findingFor(cause)
	if known != nil {
		known.Message += ", and " + message
		return
	}
	r.add(SeverityProblem, fix, message).cause = cause
}

// trouble reports what is wrong with one service. If its cause has a finding already, the service is only counted there.
func (r *report) trouble(severity, kind string, key model.Key, trouble survey.Trouble) {
	if trouble.Why == "" {
		return
	}
	cause := cmp.Or(trouble.Cause, survey.Cause(trouble.Why))
	finding := r.findingFor(cause)
	if finding == nil {
		message := fmt.Sprintf("%s %s: %s", kind, key, trouble.Why)
		predicate, isAboutIt := strings.CutPrefix(trouble.Why, "it ")
		if isAboutIt {
			message = fmt.Sprintf("%s %s %s", kind, key, predicate)
		}
		finding = r.add(severity, trouble.Fix, message)
		finding.cause = cause
		finding.ofOne = true
	}
	finding.affected = append(finding.affected, key)
}

// finish returns the findings, each with the services that it affects.
func (r *report) finish() []Finding {
	all := []Finding{}
	for _, finding := range r.findings {
		slices.SortFunc(finding.affected, model.Key.Compare)
		affected := slices.Compact(finding.affected)
		if len(affected) > 1 || (len(affected) == 1 && !finding.ofOne) {
			finding.Message += "; this affects " + nameSome(affected)
		}
		all = append(all, finding)
	}
	return all
}

func nameSome(keys []model.Key) string {
	var names []string
	for _, key := range keys[:min(len(keys), namedServices)] {
		names = append(names, key.String())
	}
	if len(keys) > namedServices {
		return fmt.Sprintf("%d services: %s and %d more", len(keys), strings.Join(names, ", "), len(keys)-namedServices)
	}
	return strings.Join(names, ", ")
}
