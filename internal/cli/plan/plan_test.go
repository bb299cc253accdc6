package plan

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/cli/output"
)

func TestNothingChangesWithoutConsentOrAfterAFailure(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		consent Consent
		typed   string
		applied int
	}{
		{Consent{dryRun: "none"}, "", 0},
		{Consent{dryRun: "none"}, "no\n", 0},
		{Consent{dryRun: "mistyped", yes: true}, "", 0},
		{Consent{dryRun: "none"}, " Y\n", 2},
		{Consent{dryRun: "none", yes: true}, "", 2},
	} {
		applied := 0
		endingIn := func(err error) Change {
			return Change{Apply: func(context.Context) error {
				applied++
				return err
			}}
		}
		var text strings.Builder
		out := &output.Printer{In: strings.NewReader(test.typed), Out: &text, ErrOut: &text}
		err := test.consent.CarryOut(t.Context(), out, []Change{endingIn(nil), endingIn(errors.New("refused")), endingIn(nil)})
		if applied != test.applied || (err == nil) != test.consent.IsDryRun() || strings.Contains(text.String(), "Done.") {
			t.Errorf("%+v: %d changes, the error %v, and:\n%s", test, applied, err, &text)
		}
	}
}
