package judge

// Severity says how much a finding matters.
type Severity string

const (
	// SeverityProblem is for a fault, and makes `diagnose` fail.
	SeverityProblem Severity = "problem"
	// SeverityUnknown is for a check that could not be made.
	SeverityUnknown Severity = "unknown"
	// SeverityNote is for advice, and does not make `diagnose` fail.
	SeverityNote Severity = "note"
)

// Cause identifies what is behind a finding, so that `diagnose` can report all the findings with one cause as one.
type Cause string

// These causes are the same for the whole cluster.
const (
	ControllerDown Cause = "controller down"
	AllocatorDown  Cause = "allocator down"
	HubDown        Cause = "hub down"
	PoolFull       Cause = "pool full"
	EarlierMode    Cause = "earlier mode"
)

// These fixes are shared by the findings about one service and the findings about the whole cluster.
const (
	AllocatorFix  = "check that the plugin's pods run, and read their logs"
	ControllerFix = "check that the controller's pods run, and read their logs"
	PruneFix      = "run `kubectl clusterset prune`"
)

const askAnAdministrator = "ask a cluster administrator to run `kubectl clusterset diagnose`"

// Finding is something that is wrong or could not be checked, with its fix. The zero Finding means that nothing is wrong.
type Finding struct {
	Severity Severity `json:"severity"`
	// Check names the check of `diagnose` that has reported the finding. The other commands leave it empty.
	Check   string `json:"check"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Cause is "" if nothing is known beyond the message.
	Cause Cause `json:"-"`
}

// Problem returns a finding of a fault.
func Problem(message, fix string) Finding {
	return Finding{Severity: SeverityProblem, Message: message, Fix: fix}
}

// Note returns a finding that is only advice.
func Note(message, fix string) Finding {
	return Finding{Severity: SeverityNote, Message: message, Fix: fix}
}

// Because returns the finding with a cause.
func (f Finding) Because(cause Cause) Finding {
	f.Cause = cause
	return f
}

// Found reports whether there is anything to tell.
func (f Finding) Found() bool { return f.Message != "" }
