package hub

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// MaxNoteBytes bounds each text of a DrainNote, so that the cluster state has room for the notes of all drains.
const MaxNoteBytes = 200

// DrainNote says who gave an order to drain or undrain, when and why. It is zero for an order that release 0.2.0 stored.
// The command writes it, so it informs a colleague and is no substitute for the API server's audit log.
type DrainNote struct {
	// By is the name by which the API server knew the user. It is "" if the server did not say.
	By string `json:"by,omitempty"`
	// At is a Unix time in seconds, by the API server's clock.
	At     int64  `json:"at,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Time returns when the order was given, or the zero Time if that is not known.
func (n DrainNote) Time() time.Time {
	if n.At == 0 {
		return time.Time{}
	}
	return time.Unix(n.At, 0).UTC()
}

// Clipped returns the note with each text cut to MaxNoteBytes.
func (n DrainNote) Clipped() DrainNote {
	clip := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), MaxNoteBytes)], "") }
	return DrainNote{By: clip(n.By), At: n.At, Reason: clip(n.Reason)}
}

// String gives a phrase such as `by alice at 2026-01-02T03:12:00Z, with the reason "new kernel"`.
func (n DrainNote) String() string {
	text := "by " + cmp.Or(n.By, "an unknown user")
	if n.At != 0 {
		text += " at " + n.Time().Format(time.RFC3339)
	}
	if n.Reason != "" {
		text += fmt.Sprintf(", with the reason %q", n.Reason)
	}
	return text
}
