package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// namedServices is the number of affected services that a finding names. It only counts the others.
const namedServices = 3

// report collects findings under the name of the check that is running. It keeps one finding for one cause.
type report struct {
	check   string
	entries []*entry
}

// entry is a finding, with the services that its cause affects.
type entry struct {
	judge.Finding
	affected []model.Key
	// namesService is true if the message names the first affected service, and false if it is about the cause itself.
	namesService bool
}

func (r *report) add(finding judge.Finding) *entry {
	finding.Check = r.check
	added := &entry{Finding: finding}
	r.entries = append(r.entries, added)
	return added
}

func (r *report) problem(fix, format string, args ...any) {
	r.add(judge.Problem(fmt.Sprintf(format, args...), fix))
}

func (r *report) unknown(fix, format string, args ...any) {
	r.add(judge.Finding{Severity: judge.SeverityUnknown, Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (r *report) note(fix, format string, args ...any) {
	r.add(judge.Note(fmt.Sprintf(format, args...), fix))
}

// entryFor returns the first entry that has a cause, or nil.
func (r *report) entryFor(cause judge.Cause) *entry {
	i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.Cause == cause })
	if i < 0 || cause == "" {
		return nil
	}
	return r.entries[i]
}

// hubIsDown reports whether a check has found so far that the hub cannot be used.
func (r *report) hubIsDown() bool { return r.entryFor(judge.HubDown) != nil }

// hasSeverity reports whether any finding so far has a severity.
func (r *report) hasSeverity(severity judge.Severity) bool {
	return slices.ContainsFunc(r.entries, func(e *entry) bool { return e.Severity == severity })
}

// symptom reports a problem of the whole cluster. Its message is added to an earlier finding with the same cause, if there is one.
func (r *report) symptom(cause judge.Cause, fix, format string, args ...any) {
	r.merge(judge.Problem(fmt.Sprintf(format, args...), fix).Because(cause))
}

func (r *report) merge(finding judge.Finding) {
	if known := r.entryFor(finding.Cause); known != nil {
		known.Message += ", and " + finding.Message
	} else {
		r.add(finding)
	}
}

// about reports findings about one service's object of some kind, and passes over the zero ones.
// If a finding's cause has been reported already, the service is only counted there. Findings with one message have one cause.
func (r *report) about(kind string, key model.Key, findings ...judge.Finding) {
	for _, finding := range findings {
		if !finding.Found() {
			continue
		}
		finding.Cause = cmp.Or(finding.Cause, judge.Cause(finding.Message))
		known := r.entryFor(finding.Cause)
		if known == nil {
			known = r.add(finding)
			known.Message, known.namesService = withName(kind+" "+key.String(), finding.Message), true
		}
		known.affected = append(known.affected, key)
	}
}

// withName puts an object's name in place of a message's leading "it", or else in front of the message.
func withName(name, message string) string {
	if rest, found := strings.CutPrefix(message, "it "); found {
		return name + " " + rest
	}
	return name + ": " + message
}

// finish returns the findings, each with the services that it affects.
func (r *report) finish() []judge.Finding {
	all := []judge.Finding{}
	for _, e := range r.entries {
		slices.SortFunc(e.affected, model.Key.Compare)
		affected := slices.Compact(e.affected)
		if len(affected) > 1 || (len(affected) == 1 && !e.namesService) {
			e.Message += "; this affects " + nameSome(affected)
		}
		all = append(all, e.Finding)
	}
	return all
}

func nameSome(keys []model.Key) string {
	some := hub.SomeServices{First: keys[:min(len(keys), namedServices)], Count: len(keys)}
	if some.Count > namedServices {
		return fmt.Sprintf("%d services: %s", some.Count, some)
	}
	return some.String()
}
