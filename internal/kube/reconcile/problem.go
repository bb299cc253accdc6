package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
)

// These are the reasons of the Problems that any controller can have.
const (
	ReasonAccessDenied = "AccessDenied"
	ReasonOverQuota    = "QuotaExceeded"
)

// Problem is an error that a user can act on. Its reason and message become those of an Event or a condition.
type Problem struct {
	Reason  string
	Message string

	// Lasting is true if only a change to a watched object can end the problem, so that a retry is useless.
	Lasting bool
	// RetryAfter is set if a retry before then is useless.
	RetryAfter time.Duration
	// Logged is true if the problem has already been logged, so that it needs only an Event.
	Logged bool
}

func (p *Problem) Error() string { return p.Message }

// Problemf returns a problem that is worth retrying.
func Problemf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Lastingf returns a problem that no retry can end.
func Lastingf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Lasting: true}
}

// ReasonOf returns the reason of the first Problem in err, or "".
func ReasonOf(err error) string {
	problem, ok := errors.AsType[*Problem](err)
	if !ok {
		return ""
	}
	return problem.Reason
}

// OnlyProblems reports whether every error in err is a Problem, so that no request has failed.
func OnlyProblems(err error) bool {
	return !slices.ContainsFunc(Split(err), func(one error) bool { return ReasonOf(one) == "" })
}

// Explain turns each of a sync's errors into a Problem. It drops a lost race, which users need not hear of.
// failed is the reason for an error that has no better one, and access is what to grant if a request was denied.
func Explain(err error, failed, access string) (problems error) {
	for _, one := range Split(err) {
		switch {
		case ReasonOf(one) != "":
			problems = errors.Join(problems, one)
		case kube.OverQuota(one):
			problems = errors.Join(problems, Problemf(ReasonOverQuota, "%v; raise that ResourceQuota", one))
		case kube.AgainstPolicy(one):
			problems = errors.Join(problems, Problemf(failed, "%v; make that admission rule allow it", one))
		case kube.Denied(one):
			problems = errors.Join(problems, Problemf(ReasonAccessDenied, "%v; grant %s", one, access))
		case !kube.Outdated(one):
			problems = errors.Join(problems, Problemf(failed, "%v; trying again", kube.Cause(one)))
		}
	}
	return problems
}

// Split undoes errors.Join.
func Split(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, inner := range joined.Unwrap() {
		all = append(all, Split(inner)...)
	}
	return all
}
