package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
)

// hubUnchecked reports that a check could not be made without the hub, unless the hub's failure has been reported already.
func (d *diagnosis) hubUnchecked(message string) {
	fix := survey.NameTheHub
	if d.HubErr != nil {
		fix = "run this again once the hub can be used"
	}
	if !d.hubIsDown() {
		d.merge(judge.Finding{Severity: judge.SeverityUnknown, Message: message, Fix: fix, Cause: "hub unseen"})
	}
}

// checkHub reports what the controller says of the hub, since only that shows the pods' own way there.
// It also tries the member's credential from the machine that runs the command.
func (d *diagnosis) checkHub(ctx context.Context) error {
	controllerKnows := d.Exports.Leader != "" && d.Exports.Seen.Format != 0
	reported := d.Exports.Seen.Fault
	if controllerKnows && reported != "" {
		what, fix := reported.Explain()
		d.symptom(judge.HubDown, fix, "the controller says that %s", what)
	}
	var tried credential.Fault
	var err error
	if d.checkSecret() {
		tried, err = d.tryCredential(ctx)
	}
	// A refusal of the operator's own account says nothing of the member's.
	if tried == "" && kube.Denied(d.HubErr) {
		return d.HubErr
	}
	if tried == "" && d.HubErr != nil {
		tried = credential.Unreachable
		if kube.BadCertificate(d.HubErr) && !controllerKnows && d.HubSecret == nil {
			tried = credential.Certificate
		}
		err = d.HubErr
	}
	what, fix := tried.Explain()
	switch {
	case tried == "" || (controllerKnows && tried == reported):
	case tried == credential.Unreachable && controllerKnows:
		d.note("nothing, if only this machine is cut off from it", "this command cannot reach the hub, though the controller does: %v", err)
	case tried == credential.Unreachable && d.Hub != nil:
		d.unknown("nothing, if only the pods can use that address",
			"the credential was not checked, as this command cannot reach its server: %v", err)
	default:
		// This is not merged with a different fault that the controller has reported, as each has a fix of its own.
		d.add(judge.Problem(fmt.Sprintf("%s: %v", what, err), fix).Because(judge.HubDown))
	}
	return nil
}

const joinFix = "run `kubectl clusterset join`"

// checkSecret checks the member's Secret for the hub, and reports whether that has a token to try.
func (d *diagnosis) checkSecret() bool {
	secret := d.HubSecret
	switch {
	case secret == nil:
	case kube.Denied(secret.Err):
		d.unknown(asAdministrator, "the credential for the hub was not checked: %v", secret.Err)
	case secret.Err != nil && secret.Kind == credential.Federated:
		d.symptom(judge.HubDown, "apply the chart again", "the install needs the hub's address and an account: %v", secret.Err)
	case secret.Err != nil:
		d.symptom(judge.HubDown, joinFix, "the install needs a credential for the hub: %v", secret.Err)
	case secret.Token == "":
		d.unknown("nothing, if the pods' logs show no trouble", "the Secret %s has no plain token, so its credential was not checked", secret.Key)
	default:
		return true
	}
	return false
}

// tryCredential presents the member's token to the hub, and returns the fault that this shows, or "".
func (d *diagnosis) tryCredential(ctx context.Context) (credential.Fault, error) {
	secret := d.HubSecret
	claims := credential.ClaimsOf(secret.Token)
	if claims.Expired() {
		return credential.Expired, fmt.Errorf("%s ended at %s", describeToken(secret), claims.Ends.UTC().Format(time.RFC3339))
	}
	d.checkRenewal(claims)
	hub, err := secret.Dial()
	if err == nil {
		err = credential.Probe(ctx, hub.In(cmp.Or(secret.Namespace, secret.Key.Namespace)))
	}
	fault := credential.FaultOf(err, secret.Token)
	if fault == credential.Revoked && secret.Kind == credential.Federated {
		fault = credential.Untrusted
	}
	return fault, err
}

func describeToken(secret *install.HubSecret) string {
	switch {
	case secret.IsUntraded():
		return "the invitation in the Secret " + secret.Key.String()
	case secret.Kind == credential.Invitation:
		return "the token in the Secret " + secret.OwnKey().String()
	}
	return "the token in the Secret " + secret.Key.String()
}

// checkRenewal reports a token that is not being renewed, or that the hub has cut short.
func (d *diagnosis) checkRenewal(claims credential.Claims) {
	secret := d.HubSecret
	token, ends := describeToken(secret), claims.Ends.UTC().Format(time.RFC3339)
	switch {
	case claims.Ends.IsZero() || secret.Kind == credential.Federated:
	case secret.IsUntraded():
		d.symptom(judge.HubDown, "start the chart's pods before then, and read their logs",
			"%s has not been traded, and ends at %s", token, ends)
	case secret.Kind == credential.Renewable && secret.Secret != secret.Key:
		d.note(joinFix+", and the member renews it by itself", "nothing renews %s, which ends at %s", token, ends)
	case claims.Remaining() < credential.Overdue && d.hubIsDown():
		d.symptom(judge.HubDown, "", "%s ends at %s", token, ends)
	case claims.Remaining() < credential.Overdue:
		d.problem("read the pods' logs; they need to reach the hub, and the chart's access to that Secret",
			"%s is not being renewed, and ends at %s", token, ends)
	case claims.Shortfall(secret.Life.Duration) != "":
		d.note("raise the hub's --service-account-max-token-expiration, or use a federated identity",
			"%s", claims.Shortfall(secret.Life.Duration))
	}
}
